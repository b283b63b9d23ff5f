"""Plans the sandbox of each service whose template asks for one, and serves its connections."""

import os
from functools import partial

from tower.engine.core.context import Context
from tower.engine.core.run_scope import scope_of_service
from tower.engine.gate.connections import UnattendedConnections
from tower.engine.gate.grants import Grants
from tower.engine.runs.sandbox_exit import SandboxExit
from tower.engine.runs.sandboxes import api_port, proxy_port
from tower.factory.service_template import Template
from tower.node.files.interface import MountRequest
from tower.node.launches.interface import CommandSpec, Inlet, LaunchError, SandboxSpec, SandboxTerms
from tower.rules.records import Service
from tower.rules.taint import Taint


class ServiceSandboxes:
    """Implements `Confiner`."""

    def __init__(self, context: Context, grants: Grants) -> None:
        self._context = context
        self._grants = grants

    async def confine(self, service: Service, template: Template, spec: CommandSpec) -> SandboxTerms:
        context, node = self._context, self._context.nodes.named(service.node)
        launches = node.launches
        if fault := await launches.probe_sandbox():
            raise LaunchError(f"{fault}; or set `sandbox = false` in [templates.{template.name}]")
        named = await launches.prepare_command(spec)
        place = await node.files.locate(spec.work_dir)
        request = MountRequest(
            scope_of_service(context, service, place.work_dir),
            place.project,
            read_only=False,
            hides_private_files=True,
            prompt_dir=str(context.factory.prompt_dir),
            named=named,
            created=tuple(map(os.fspath, template.writable)),
            writable=(),
            settings=(),
            log_in=(),
            moves_branches=False,
        )
        mounts = await node.files.plan_mounts(request)
        inlet = Inlet(service.port or 0, template.ready)
        ports = {await api_port(context, node), *template.loopback_ports}
        terms = SandboxTerms((), proxy_port({*ports, inlet.port}), sorted(ports), mounts.hidden)
        await launches.confine(
            spec.name,
            SandboxSpec(
                terms, mounts.access, mounts.replaced, sources=mounts.sources, inlet=inlet, links=mounts.links
            ),
        )
        return terms

    async def serve(self, service: Service, terms: SandboxTerms) -> None:
        context = self._context
        name = f"service {service.template}"
        taint = Taint(context.factory.taint.workspace).join(Taint.marked(f"{name} may run any run's code"))
        admission = partial(UnattendedConnections, context, self._grants, name, taint)
        await SandboxExit(
            context, context.nodes.named(service.node), tuple, service.launch, terms, admission
        ).serve()
