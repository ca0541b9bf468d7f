"""Whether a command is read-only. People run these on live systems, outside any sandbox."""

import re
from datetime import UTC, datetime

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.core.view import WORKSPACE
from agent_runtime.policy.actions import Command
from agent_runtime.policy.gate import aws, git
from agent_runtime.policy.gate.calls import Call, names, read_options
from agent_runtime.policy.gate.judgement import judge
from agent_runtime.policy.gate.shell import trace
from agent_runtime.policy.gate.words import is_known
from agent_runtime.policy.gate.writes import writes

_SINKS = names("/dev/null /dev/stdout /dev/stderr /dev/tty")
_ALWAYS_CHANGE = re.compile(
    r"kill(all)?|pkill|reboot|shutdown|halt|poweroff|(tel)?init|umount|swapo(n|ff)|mkfs.*|wipefs"
    r"|(user|group)(add|mod|del)|(ch)?passwd|renice|modprobe|(rm|ins)mod|logrotate|make"
    r"|(create|drop)(db|user)|(vacuum|reindex)db|pg_restore|mysqlimport|(start|stop)sap"
    r"|ansible-playbook"
)
_CHANGING_OPTIONS = {
    "journalctl": "--vacuum-size --vacuum-time --vacuum-files --rotate --flush",
    "dmesg": "-c -C --clear --read-clear",
    "sysctl": "-w -p --write --load --system",
    "iptables": "-A -D -I -R -F -X -P -N -Z --append --delete --insert --flush --policy",
    "nginx": "-s",
    "date": "--set",
    "ss": "-K --kill",
    "fuser": "-k --kill",
    "rpm": "-e -U --install --erase --upgrade",
    "dpkg": "-i -r -P --install --remove --purge",
}
# Tools that take a verb. The first verb of either kind decides: `kubectl logs restart` only reads.
_TOOLS = re.compile(
    r"\w*ctl|oc|helm|docker(-compose)?|podman|service|pm2|terraform|tofu|pulumi|gcloud|gsutil|az"
    r"|gh|apt(-get)?|yum|dnf|apk|brew|pip3?|npm|yarn|pnpm|ip|nft|ufw|redis-cli|mysqladmin"
    r"|sapcontrol|hdb|kafka-.*|alembic|flyway|vault|consul|argocd"
)
_READ_VERBS = names(
    "get describe logs log top status show list ls ps inspect history view diff explain info "
    "hget hgetall lrange smembers ttl type scan keys exists can-i plan cat"
)
_CHANGE_VERBS = re.compile(
    r"(re|try-re|force-re|daemon-re)?(start|load|boot)(system|service|instance)?"
    r"|stop(system|service)?|kill|shutdown|poweroff|(en|dis)able|(un)?mask|graceful|pause|resume"
    r"|apply|create|delete|destroy|edit|patch|replace|scale|(un)?cordon|drain|taint|label|annotate"
    r"|undo|rollback|(un)?install|upgrade|downgrade|update|remove|purge|prune|rmi?|up|down|run|cp"
    r"|push|deploy|merge|import|migrate|sync|add|put|write|alter|reset|drop|flush(all|db)?|allow"
    r"|deny|[hm]?set(ex|nx)?|h?del|unlink|expire|rename|(in|de)cr|[lr](push|pop)|[sz](add|rem)"
)
_GIT_READS = names(
    "log show diff status blame grep rev-parse rev-list ls-files ls-remote ls-tree cat-file "
    "describe shortlog reflog show-ref for-each-ref merge-base name-rev version help"
)
_DATABASES = re.compile(
    r"psql|mysql|mariadb|sqlite3|sqlcmd|sqlplus|hdbsql|isql|db2|duckdb|cqlsh|clickhouse(-client)?"
    r"|bq|snowsql|mongo(sh)?"
)
_SQL_NOISE = re.compile(r"'[^']*'|/\*(?!!).*?(?:\*/|$)|-- [^\n]*", re.S)
_SQL_CHANGE = re.compile(
    r"""(?: ^ | [;()] | \banaly[sz]e\s ) \s*
        (?: insert|update|delete|merge|upsert|drop|create|alter|truncate|grant|revoke|rename|call
           |exec|execute|do|vacuum|reindex|optimize|repair|kill|flush|purge|load|lock|shutdown
           |refresh|reset|stop|set\s+(?:global|persist)|replace\s+into|copy\s+\S+\s+from )
        (?: \s | ; | $ )
      | \binto\s+\w | \b(?: pg_(?:terminate|cancel)_backend|pg_reload_conf|setval ) \s*\(
      | \.(?: insert|update|delete|remove|drop|create|replace|findOneAnd|killOp )\w* \(""",
    re.I | re.M | re.X,
)
_REQUEST_BODIES = {
    "curl": "-d -F -T --data --data-raw --data-binary --json --form --upload-file",
    "wget": "--post-data --post-file",
}


def reads_only(command: str) -> bool:
    """The default rules allow it, and no part recognisably writes, deletes or restarts."""
    if judge(Command(command, WORKSPACE), GateConfig(), datetime.now(UTC)).decision != "allow":
        return False
    found = trace(command, WORKSPACE)
    written = {*found.written, *(write.path for call in found.calls for write in writes(call))}
    return written <= _SINKS and not found.doubts and not any(map(_changes, found.calls))


def _changes(call: Call) -> bool:
    program, args = call.program.lower(), call.args
    if program in _CHANGING_OPTIONS:
        assigns = program == "sysctl" and "=" in "".join(args)
        return assigns or read_options(args).has(_CHANGING_OPTIONS[program])
    if program == "aws":
        return not aws.only_reads(call)
    if program == "git":
        return _changes_repository(git.split(call)[0])
    if program in _REQUEST_BODIES:
        return _sends_a_change(call)
    if program == "crontab":
        return "-l" not in args
    if program == "mount":
        return bool(read_options(args, "-t").operands)
    if _DATABASES.fullmatch(program):
        return _changes_data(call)
    if _TOOLS.fullmatch(program):
        return _has_changing_verb(call)
    if call.argv[0].startswith("/etc/init.d/"):
        return args != ("status",)
    return bool(_ALWAYS_CHANGE.fullmatch(program))


def _has_changing_verb(call: Call) -> bool:
    for word in call.args:
        verb = word.lower().removeprefix("--")
        if verb in _READ_VERBS or verb == "exec":
            return False
        if _CHANGE_VERBS.fullmatch(verb) and (call.program, word) != ("docker", "--label"):
            return True
    return False


def _changes_repository(sub: Call) -> bool:
    options = read_options(sub.args)
    if sub.program in ("branch", "tag", "remote", "stash", "config", "worktree"):
        first = options.operands[0] if options.operands else None
        if first in ("list", "show", "get", "get-url") or (
            first is None and sub.program != "stash"
        ):
            return False
        return not options.has("-l --list --get --contains --merged --points-at")
    return sub.program not in _GIT_READS


def _sends_a_change(call: Call) -> bool:
    bodies = _REQUEST_BODIES[call.program]
    options = read_options(call.args, f"{bodies} -X -H -u -w -o --request --method --header")
    if methods := options.values("-X --request --method"):
        return methods[-1].upper() not in ("GET", "HEAD", "OPTIONS")
    return options.has(bodies) and not options.has("-G --get")


def _changes_data(call: Call) -> bool:
    statements = [re.sub(r"^(--[\w-]+=|-[ceQq])", "", word) for word in call.args]
    statements.append(call.stdin or "")
    if not is_known(call.stdin or "") or (call.program == "psql" and "-f" in call.args):
        return True  # Statements from a file cannot be seen.
    return any(_SQL_CHANGE.search(_SQL_NOISE.sub(" ", text)) for text in statements)
