"""Signs that an unknown program is being asked to reach another machine."""

from tower.rules.shell.tables import names

# Cloud, deploy, upload, download and remote-access programs whose arguments Tower does not read.
PROGRAMS = names("""
    doctl linode-cli hcloud scw oci ibmcloud aliyun openstack vultr-cli civo exo azd azcopy bq cbt s5cmd mc b2
    eksctl oc k9s kubectx stern skaffold tilt argocd argo flux istioctl helmfile velero nomad consul vault
    boundary packer tofu terragrunt cdk cdktf sam serverless sls sst amplify eb chalice zappa kamal cap fab
    salt salt-ssh knife puppet ansible-galaxy ansible-pull railway render surge now vc ntl supabase convex
    neonctl pscale turso atlas modal replicate cog wandb dvc kaggle gdown databricks snowsql snow dbt eas
    fastlane shopify stripe twilio sentry-cli datadog-ci codecov coveralls snyk sonar-scanner chromatic percy
    semantic-release release-it np goreleaser vsce ovsx flit jfrog jf skopeo crane oras cosign buildah nerdctl
    finch hub tea jira linear circleci buildkite-agent travis act gt git-lfs git-review p4 cvs bzr fossil
    op bw doppler infisical tailscale tsh ssm lt localtunnel bore frpc chisel croc wormhole ffsend restic borg
    rsh rcp rlogin sshfs ncftp ncftpput axel httpx curlie hurl newman k6 siege vegeta oha grpc_cli wscat
    youtube-dl mosquitto_pub kcat kafkacat nats ldapsearch sqlcmd pgcli mycli mariadb pg_restore cqlsh
    clickhouse-client valkey-cli influx ntfy apprise mailsend cpan cpanm luarocks opam conan vcpkg nuget pod
    port zypper choco winget scoop flatpak easy_install pip-compile pip-sync pip-audit ncu npm-check-updates
    gh-pages
""")

# As a subcommand or a task's name, or as one of its parts: `deploy:prod`.
VERBS = names("push pull fetch clone sync upload download publish deploy login tunnel ssh")
# Only as the whole word, since `release-notes` and `send-keys` go nowhere.
WHOLE_VERBS = names("release install upgrade self-update send submit share")
# The first word of a task or script of the project's own. These are fewer, since `make install` goes nowhere.
SENDING_VERBS = names("deploy publish upload push")
REHEARSALS = names("test tests spec check lint local dry")
REMOTES = names("origin upstream")
OPTIONS = names("--host --hostname --server --url --uri --remote --endpoint --registry --proxy --webhook")

# Endings that mark a host's name, and seldom a file's.
DOMAINS = names("""
    com org net edu gov io dev ai co cloud info biz xyz me us uk de fr eu cn ru jp nl ch ca au br site online
    internal corp lan example invalid
""")

# Programs whose names are also everyday arguments.
EVERYDAY = names("""
    open host mail links http https ping dig drill fly snap hey ab go bundle gem now render port cap act op lt
    pod flux vault atlas modal linear hub tea snow salt np cog bore tilt crane boundary mc exo convex gh-pages
""")

# Subcommands of network programs and package managers that only show what is on this machine.
LISTINGS = frozenset(
    f"{program} {listing.strip()}"
    for programs, listings in {
        "docker podman": """
            ps, images, version, info, logs, port, top, image ls, container ls, volume ls, network ls,
            context ls, system df, inspect, compose config, compose ps, compose ls, compose logs, compose version
        """,
        "docker-compose": "ps, logs, version",
        "apt": "list",
        "brew": "list, ls, leaves, --prefix, --cellar, services list",
        "bun": "pm ls, pm bin",
        "conda mamba micromamba": "list, env list, info",
        "gh helm terraform": "version",
        "helm": "lint",
        "getent": "passwd, group",
        "kubectl": "config current-context, config get-contexts",
        "gem": "env",
        "hg": "status, branch, root",
        "openssl": "version, rand, x509, dgst, sha256, base64",
        "uv": "tool list, tool dir",
    }.items()
    for program in programs.split()
    for listing in listings.split(",")
)
