"""What all four CLIs have in common."""


def test_work_in_a_worktree(field, twins, cli):
    field.put({f"work/{cli.instructions}": "mark-project", "etc/example/policy": "mark-managed"})
    twins.compare(
        cli,
        [cli.shell("cat /etc/example/policy; echo one > done")],
        both={"heard mark-project", "heard mark-managed", "wrote work/done", "provider main"},
        worktree=True,
    )
