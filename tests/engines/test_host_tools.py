"""Programs, certificates and mirrors of a made-up home, seen from a real sandbox."""

import http.server
import os
import shutil
import ssl
import subprocess
import sys
import threading
import tomllib
from pathlib import Path
from venv import EnvBuilder

import pytest
import yaml

from agent_runtime.core.view import WORKSPACE, Mount, View
from agent_runtime.engines import host_files
from agent_runtime.engines.filesystem import HOME
from agent_runtime.engines.sandbox import Sandbox, bubblewrap

PYTHON = Path(sys.executable).resolve()
SECRET = "s3cr3t"
KEY = f"-----BEGIN PRIVATE KEY-----\n{SECRET}\n-----END PRIVATE KEY-----\n"


class Machine:
    def __init__(self, folder):
        self.home, self.workspace = folder / "home", folder / "ws"
        self.home.mkdir()
        self.workspace.mkdir()

    def write(self, name, text=SECRET):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, script="echo ok", interpreter="/bin/sh"):
        (path := self.write(name, f"#!{interpreter}\n{script}\n")).chmod(0o755)
        return path

    def link(self, name, target):
        (path := self.home / name).parent.mkdir(parents=True, exist_ok=True)
        path.symlink_to(target)

    def sandbox(self, *folders, hidden=(), enabled=True, **variables):
        path = ":".join((*(str(self.home / folder) for folder in folders), "/usr/bin", "/bin"))
        environment = {"HOME": str(self.home), "PATH": path, **variables}
        return Sandbox(enabled, [self.home, *hidden], environment)

    async def run(self, sandbox, command):
        view = View((Mount(self.workspace, WORKSPACE, writable=True),))
        return (await sandbox.run(view, command, timeout=60)).output

    async def leaks(self, sandbox):
        folders = f"{self.home.parent} /etc/pip.conf /etc/uv /etc/mise /etc/maven /srv"
        return await self.run(sandbox, f"grep -rls {SECRET} {folders}; env | grep {SECRET}")


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.mark.parametrize("programs", [1, 30])
async def test_a_folder_shows_its_programs_read_only_and_nothing_else(machine, programs):
    for number in range(programs):
        tool = machine.program(f"bin/tool{number}")
    for name in ("bin/.env", "bin/notes.txt", "bin/old/token", ".netrc", "lib/mine"):
        machine.write(name)
    machine.write("bin/deploy", KEY).chmod(0o755)
    machine.write("bin/prod.env").chmod(0o755)
    machine.link("bin/netrc", "../.netrc")
    sandbox = machine.sandbox("bin")

    said = await machine.run(sandbox, f"{tool.name}; which {tool.name}; touch {tool}")

    assert said.startswith(f"ok\n{tool}\n")
    assert "Read-only" in said
    assert await machine.leaks(sandbox) == ""
    assert sum(str(machine.home) in word for word in sandbox.tools.arguments) < 16


async def test_the_order_is_the_runtimes_less_its_virtualenv_and_relative_entries(machine):
    machine.program("a/tool", "echo a")
    machine.program("b/tool", "echo b")
    path = f"{sys.prefix}/bin:.::node_modules/.bin:~/b:{machine.home}/a:/missing:/usr/bin"
    sandbox = machine.sandbox(PATH=path)

    said = await machine.run(sandbox, "tool; echo $PATH")

    ours = "" if sys.prefix != sys.base_prefix else f"{sys.prefix}/bin:"
    assert said.startswith(f"b\n{ours}{machine.home}/b:{machine.home}/a:/usr/bin:")


@pytest.mark.parametrize("environment", [{}, {"PATH": ""}, {"PATH": "/:/tmp:/proc:~", "HOME": "/"}])
async def test_python_is_there_whatever_the_environment(machine, environment):
    command = f"python3 -c 'print(1)'; {PYTHON} -c 'import ssl; print(2)'; ls /tmp /etc/shadow"
    machine.write("beside")
    said = await machine.run(Sandbox(True, environment=environment), command)
    assert said.startswith("1\n2\nls: cannot access '/etc/shadow'")
    assert await machine.leaks(Sandbox(True, environment=environment)) == ""


async def test_the_home_or_a_project_on_the_path_shows_only_programs(machine):
    for number in range(20):
        machine.program(f"tool{number}")
    machine.program("shop/bin/deploy")
    for name in (".npmrc", "shop/.git/config", "shop/.env", "shop/lib/prices.py"):
        machine.write(name)
    sandbox = machine.sandbox(".", "shop", "shop/bin")

    assert await machine.run(sandbox, "tool0; deploy; ls -A ~") == "ok\nok\n"
    assert await machine.leaks(sandbox) == ""
    assert str(machine.home) not in sandbox.tools.arguments


async def test_hidden_paths_stay_hidden_inside_and_around_what_shows(machine):
    machine.program("kit/bin/tool", 'cat "${0%/*}/../lib/data"')
    machine.write("kit/lib/data", "ok\n")
    config = machine.write("kit/lib/simdeong.toml")
    machine.write("kit/lib/state/tokens")
    inside = machine.program("data/bin/inside", f"echo {SECRET}")
    machine.link("kit/bin/linked", inside)
    hidden = [config, machine.home / "kit/lib/state", machine.home / "data"]
    sandbox = machine.sandbox("kit/bin", "data/bin", hidden=hidden)

    assert await machine.run(sandbox, "tool; which inside linked") == "ok\n"
    assert await machine.leaks(sandbox) == ""


async def test_a_link_into_a_virtualenv_brings_its_packages_and_its_python(machine):
    venv = machine.home / ".local/share/uv/tools/my tool"
    EnvBuilder(symlinks=True).create(venv)
    (next(venv.glob("lib/*/site-packages")) / "greeting.py").write_text("print('hello')")
    script = f"'''exec' '{venv}/bin/python' \"$0\"\n' '''\nimport greeting"
    machine.link(".local/bin/linked", machine.program(venv / "bin/tool", script))
    for name in ("uv-receipt.toml", "pip.conf", "bin/activate", "../../credentials/all.toml"):
        machine.write(venv / name)
    sandbox = machine.sandbox(".local/bin")

    assert await machine.run(sandbox, "linked") == "hello\n"
    assert await machine.leaks(sandbox) == ""
    machine.program("bin/apart", script)
    assert await machine.run(machine.sandbox("bin"), "apart") == "hello\n"


async def test_a_program_from_pip_install_user_finds_its_package(machine):
    site = f".local/lib/python3.{sys.version_info.minor}/site-packages"
    machine.write(f"{site}/greeting.py", "print('hello')")
    machine.program(".local/bin/greet", "import greeting", Path(sys.base_prefix, "bin/python3"))
    machine.write(".local/share/keyring")
    sandbox = machine.sandbox(".local/bin")

    assert await machine.run(sandbox, "greet") == "hello\n"
    assert await machine.leaks(sandbox) == ""


@pytest.mark.parametrize(
    ("prefix", "needed", "private"),
    [
        (".nvm/versions/node/v22.1.0", "lib/node_modules/npm/index.js", "etc/npmrc"),
        ("miniforge3", "x86_64-conda-linux-gnu/sysroot/libc", "conda-meta/state"),
        ("sdk/go1.25", "go.env", "pkg/tool/../.env"),
        ("apache-maven", "bin/m2.conf", "conf/settings.xml"),
        ("go", "bin/helper.so", "src/shop/main.go"),
    ],
)
async def test_an_installation_shows_what_it_needs_to_run(machine, prefix, needed, private):
    machine.program(f"{prefix}/bin/tool", f'cat "${{0%/*}}/../{needed}"')
    machine.write(f"{prefix}/{needed}", "ok\n")
    machine.write(f"{prefix}/{private}")
    machine.write(f"{prefix}/.condarc")
    sandbox = machine.sandbox(f"{prefix}/bin")

    assert await machine.run(sandbox, "tool") == "ok\n"
    assert await machine.leaks(sandbox) == ""


async def test_java_home_shows_through_its_link_though_it_is_not_on_the_path(machine):
    machine.program(".sdkman/candidates/java/21/bin/java", 'cat "$JAVA_HOME/conf/security"')
    machine.write(".sdkman/candidates/java/21/conf/security", "ok\n")
    machine.write(".sdkman/candidates/java/21/release", "21")
    machine.link(".sdkman/candidates/java/current", "21")
    machine.link("bin/loop", "loop")
    java = machine.home / ".sdkman/candidates/java/current"
    sandbox = machine.sandbox("bin", "bin/loop", JAVA_HOME=str(java))
    assert await machine.run(sandbox, "$JAVA_HOME/bin/java") == "ok\n"


async def test_a_folder_that_is_a_link_here_and_not_in_the_sandbox(machine, monkeypatch):
    machine.program("var/me/bin/tool")
    machine.link("users", "var")
    monkeypatch.setattr(host_files, "_SHARED", {machine.home / "users"})
    command = f"tool; stat -c %F {machine.home}/users"
    assert await machine.run(machine.sandbox("users/me/bin"), command) == "ok\ndirectory\n"


def install_pyenv(machine):
    machine.program(".pyenv/libexec/pyenv", 'echo "pyenv $*"')
    machine.program(".pyenv/shims/python3", f'exec {machine.home}/.pyenv/libexec/pyenv exec "$@"')
    machine.write(".pyenv/version", "3.1.0\n")
    for version in ("3.1.0", "3.2.0"):
        machine.program(f".pyenv/versions/{version}/bin/python3", f'echo {version} "$@"')
        machine.write(f".pyenv/versions/{version}/pip.conf")
    machine.write(".pyenv/.git/config")


async def test_pyenv_follows_the_repository_and_is_asked_only_when_that_is_not_plain(machine):
    install_pyenv(machine)
    sandbox = machine.sandbox(".pyenv/shims", PYENV_VERSION="3.2.0")
    command = (
        "python3 a; printf 3.2.0 > .python-version; mkdir sub; cd sub; python3 b; "
        "PYENV_VERSION=3.1.0 python3 c; echo 3.2 > .python-version; python3 d"
    )
    assert await machine.run(sandbox, command) == (
        "3.1.0 a\n3.2.0 b\n3.1.0 c\npyenv exec python3 d\n"
    )
    assert await machine.leaks(sandbox) == ""


@pytest.mark.parametrize("enabled", [True, False])
async def test_rustup_finds_its_toolchains_and_cargo_keeps_a_home_of_its_own(machine, enabled):
    proxy = 'exec "$RUSTUP_HOME/toolchains/$(cat "$RUSTUP_HOME/settings.toml")/bin/${0##*/}"'
    machine.program(".cargo/bin/rustup", proxy)
    machine.link(".cargo/bin/cargo", "rustup")
    machine.write(".cargo/credentials.toml")
    machine.write(".rustup/settings.toml", "stable")
    machine.program(".rustup/toolchains/stable/bin/cargo", 'echo "ok$CARGO_HOME"')
    sandbox = machine.sandbox(".cargo/bin", enabled=enabled, CARGO_HOME=f"{machine.home}/.cargo")

    assert await machine.run(sandbox, "cargo") == "ok\n"
    assert not enabled or await machine.leaks(sandbox) == ""


async def test_mise_gets_its_default_versions_and_not_its_variables(machine):
    mise = machine.program("apps/mise", 'exec "$MISE_DATA_DIR/installs/node/22/bin/node"')
    machine.link(".local/share/mise/shims/node", mise)
    machine.program(".local/share/mise/installs/node/22/bin/node", "cat /etc/mise/config.toml")
    machine.write(".local/share/mise/installs/node/22/etc/npmrc")
    tools = f'[tools]\nnode = "22"\ngo = {{version = "1", postinstall = "{SECRET}"}}'
    machine.write(".config/mise/config.toml", f'{tools}\n[env]\nTOKEN = "{SECRET}"')
    sandbox = machine.sandbox(".local/share/mise/shims")

    said = await machine.run(sandbox, "node")

    assert tomllib.loads(said) == {"tools": {"node": "22", "go": {"version": "1"}}}
    assert await machine.leaks(sandbox) == ""


async def test_the_pythons_of_uv_come_last_on_the_path(machine):
    machine.program(".local/bin/uv")
    machine.program(".local/share/uv/python/cpython-3.99.0-linux/bin/python3.99")
    machine.program(".local/share/uv/python/cpython-3.99.0-linux/bin/python3", "echo first")
    machine.write(".local/share/uv/credentials/credentials.toml")
    sandbox = machine.sandbox(".local/bin")

    assert await machine.run(sandbox, "python3.99; python3 -c 'print(1)'") == "ok\n1\n"
    assert await machine.leaks(sandbox) == ""


async def test_what_changes_beside_the_programs_is_followed_without_a_restart(machine):
    for number in range(9):
        machine.program(f"bin/tool{number}")
    notes = machine.write("bin/notes")
    sandbox = machine.sandbox("bin", "later")
    assert await machine.run(sandbox, "tool0") == "ok\n"

    notes.unlink()
    machine.write("bin/.env")
    machine.program("later/new")

    assert await machine.run(sandbox, "new") == "ok\n"
    assert await machine.leaks(sandbox) == ""


@pytest.fixture
def authority(machine):
    """One file with a certificate for loopback and its key."""
    path = machine.write("certs/company.pem", "")
    request = ["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=company"]
    request += ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "-", "-out", "-"]
    path.write_bytes(subprocess.run(request, check=True, capture_output=True).stdout)
    return path


@pytest.mark.parametrize("copies", [1, 500])
async def test_certificates_show_from_the_home_and_their_keys_do_not(machine, authority, copies):
    authority.write_text(authority.read_text() * copies)
    machine.link("trusted/1a2b.0", authority)
    machine.write("trusted/server.key", KEY)
    machine.link("bundle.pem", authority)
    bundle = f"{machine.home}/bundle.pem"
    sandbox = machine.sandbox(
        SSL_CERT_FILE=bundle,
        SSL_CERT_DIR=f"{machine.home}/trusted",
        GIT_SSL_CAINFO=str(machine.write("only.key", KEY)),
        PIP_CERT="/missing.pem",
    )

    command = (
        "openssl x509 -noout -subject -in $NODE_EXTRA_CA_CERTS | tr -d ' '; "
        f"grep -c 'BEGIN CERT' $SSL_CERT_DIR/1a2b.0; grep -rls PRIVATE {machine.home}"
    )
    assert await machine.run(sandbox, command) == f"subject=CN=company\n{copies}\n"
    assert sandbox.tools.certificate_variables["CODEX_CA_CERTIFICATE"] == bundle
    assert "PIP_CERT" not in sandbox.tools.certificate_variables


class Mirror(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers["Authorization"]))
        self.send_error(404)

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority)
    with http.server.HTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.asked = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def run_with_mounts_alone(machine, sandbox, command):
    """On the host's network, where the test's mirror is, whatever way out a sandbox has."""
    tools = sandbox.tools
    arguments = [bubblewrap(), *tools.arguments, "--bind", machine.workspace, WORKSPACE]
    for number, (target, text) in enumerate(tools.files.items()):
        arguments += ["--ro-bind", machine.write(f"../files/{number}", text), target]
    arguments += ["--chdir", WORKSPACE, "sh", "-c", command]
    subprocess.run(arguments, env={**tools.variables, "HOME": HOME}, capture_output=True)


def test_pip_reaches_the_mirror_with_the_hosts_authority_and_no_login(machine, mirror):
    url = f"https://me:{SECRET}@127.0.0.1:{mirror.server_port}/simple"
    config = f"[global]\nindex_url = {url}\nextra-index-url =\ncert = ~/certs/company.pem\n"
    machine.write(".config/pip/pip.conf", config)
    command = (
        f"{Path(sys.base_prefix, 'bin/python3')} -m pip --disable-pip-version-check --retries 0"
    )
    run_with_mounts_alone(machine, machine.sandbox(), f"{command} download parcel")
    assert mirror.asked == [("/simple/parcel/", None)]


@pytest.mark.skipif(not shutil.which("npm", path=os.defpath), reason="needs npm")
def test_npm_takes_the_hosts_mirrors_below_the_repositorys_own(machine, mirror, authority):
    address = f"//127.0.0.1:{mirror.server_port}"
    lines = (f"registry=https:{address}/all/", f"@a:registry=https:{address}/a/")
    lines += (f"cafile={authority}", f"{address}/:_authToken={SECRET}")
    machine.write(".npmrc", "\n".join(lines))
    (machine.workspace / ".npmrc").write_text(f"registry=https:{address}/own/")
    (machine.workspace / "package.json").write_text("{}")
    view = "npm view --no-update-notifier --fetch-retries=0"
    run_with_mounts_alone(machine, machine.sandbox(), f"{view} parcel; {view} @a/parcel")
    assert mirror.asked == [("/own/parcel", None), ("/a/@a%2fparcel", None)]


async def test_mirrors_come_without_logins_tokens_or_proxies(machine):
    url, clean = f"https://me:p@{SECRET}@mirror.test/x?token={SECRET}", "https://mirror.test/x"
    proxy = f"http://{SECRET}.test"
    configs = {
        ".pip/pip.conf": f"[global]\nproxy={proxy}\nextra-index-url=\n  {url}\n  {url}2",
        ".config/uv/uv.toml": f'http-proxy="{proxy}"\n[[index]]\nurl="{url}"\ndefault=true',
        ".npmrc": f"proxy={proxy}\n_auth={SECRET}\n@a:registry={url}\n@b:registry=${{URL}}",
        ".yarnrc.yml": f"npmScopes: {{a: {{npmRegistryServer: '{url}', npmAuthToken: {SECRET}}}}}",
        ".cargo/config.toml": f'[registries.own]\nindex="sparse+{url}"\ntoken="{SECRET}"',
        ".config/go/env": f"GOPROXY={url},direct\nGOAUTH={SECRET}",
        ".m2/settings.xml": (
            f"<settings xmlns='urn:m'><servers><server><password>{SECRET}</password></server>"
            f"</servers><mirrors><mirror><id>m</id><url>{url}</url></mirror></mirrors></settings>"
        ),
    }
    for name, text in configs.items():
        machine.write(name, text)
    sandbox = machine.sandbox(UV_INDEX=f"a={url}", UV_INDEX_A_PASSWORD=SECRET, NPM_TOKEN=SECRET)
    files, variables = sandbox.tools.files, sandbox.tools.variables

    assert await machine.leaks(sandbox) == ""
    assert f"extra-index-url={clean} {clean}\n" in files["/etc/pip.conf"]
    assert tomllib.loads(files["/etc/uv/uv.toml"])["index"] == [{"url": clean, "default": True}]
    assert f"@a:registry={clean}\n" in files["/srv/.npmrc"]
    assert "@b" not in files["/srv/.npmrc"]
    scopes = yaml.safe_load(files["/srv/.yarnrc.yml"])["npmScopes"]
    assert scopes == {"a": {"npmRegistryServer": clean}}
    registries = tomllib.loads(files["/srv/.cargo/config.toml"])["registries"]
    assert registries == {"own": {"index": f"sparse+{clean}"}}
    assert f"<mirror><id>m</id><url>{clean}</url></mirror>" in files["/etc/maven/settings.xml"]
    assert (variables["GOPROXY"], variables["UV_INDEX"]) == (f"{clean},direct", f"a={clean}")


async def test_broken_config_files_are_left_out(machine, capsys, caplog):
    for name in (".pip/pip.conf", ".config/uv/uv.toml", ".yarnrc.yml", ".m2/settings.xml"):
        machine.write(name, f"[{{{SECRET}\0")
    machine.write(".cargo/config.toml", "source = 3")
    machine.write(".config/pip/pip.conf", "[global]\ntimeout = 77")
    os.mkfifo(machine.home / ".npmrc")
    sandbox = machine.sandbox()

    assert await machine.run(sandbox, "grep timeout /etc/pip.conf") == "timeout=77\n"
    logged = "".join((*capsys.readouterr(), caplog.text))
    assert ".yarnrc.yml" in logged
    assert SECRET not in logged


def test_the_fingerprint_follows_the_toolchain_and_nothing_else(machine):
    install_pyenv(machine)
    machine.program("bin/builder")

    def fingerprint():
        tools = machine.sandbox("bin", ".pyenv/shims").tools
        return tools.fingerprint("cd a&&builder --all", f"/srv/ws/bin:{tools.variables['PATH']}")

    seen = [fingerprint()]
    machine.program("bin/unrelated")
    machine.program(".pyenv/versions/3.1.0/bin/black")
    machine.program(".pyenv/shims/python3", "written again")
    machine.write(".npmrc", f"//mirror.test/:_authToken={SECRET}")
    assert fingerprint() == seen[0]

    for change in (
        lambda: machine.program("bin/builder", "echo a newer one"),
        lambda: machine.program("bin/node"),
        lambda: machine.write(".pyenv/version", "3.2.0"),
        lambda: machine.program(".pyenv/versions/3.3.0/bin/python3"),
        lambda: machine.write(".npmrc", "registry=https://mirror.test"),
    ):
        change()
        seen.append(fingerprint())
        assert seen[-1] not in seen[:-1]
