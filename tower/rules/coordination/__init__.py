"""Decisions that keep runs out of each other's way: scents, permissions, services and friction."""
