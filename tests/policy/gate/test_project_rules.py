import tomllib
from datetime import datetime

import pytest
from pydantic import ValidationError

from agent_runtime.core.config.gate import GateConfig
from agent_runtime.policy.actions import Command, Edit, McpCall
from agent_runtime.policy.gate import judge

CONFIG = GateConfig.model_validate(
    tomllib.loads("""
    allow = ["rm -rf node_modules", "rm -rf build/*", "git clean *", "sudo *", "tee *"]
    ask = ["npm publish"]
    deny = ["terraform destroy"]
    production_paths = ["/etc/prod", "deploy/prod/**", "**/*.prod.env", "운영"]
    deploy_commands = ["kubectl apply", "./deploy.sh"]
    rules = { git-force-push = "deny", aws-delete = "allow" }
    mcp.notion = { "*" = "ask", "delete_*" = "deny", search = "allow" }
    freeze = [
        { start = "Fri 18:00", end = "Mon 09:00", timezone = "Asia/Seoul" },
        { start = "22:00", end = "6:00", days = ["tue"], timezone = "Asia/Seoul" },
        { start = 2027-02-03, end = 2027-02-04, timezone = "America/New_York" },
    ]
    """)
)


def ruled(action, at="2027-01-09T12:00+09:00"):
    action = Command(action, "/srv/ws") if isinstance(action, str) else action
    ruling = judge(action, CONFIG, datetime.fromisoformat(at))
    return f"{ruling.decision} {ruling.rule}"


@pytest.mark.parametrize(
    ("action", "expected"),
    [
        ("rm -rf node_modules", "allow project-allow"),
        ("git clean -fdx", "allow project-allow"),
        ("uv run -C key=value touch deploy/prod/a", "deny production-path"),
        ("conda run --cwd deploy touch prod/a", "deny production-path"),
        ("pnpm --dir deploy exec touch prod/a", "deny production-path"),
        ("terraform destroy --help", "deny project-deny"),
        ("rm -rf node_modules src", "deny rm-recursive-force"),
        ("rm -rf build/../src", "deny rm-recursive-force"),
        ("sudo rm -rf src", "deny rm-recursive-force"),
        ("npm --tag next publish", "ask project-ask"),
        ("env A=1 terraform -chdir=a destroy", "deny project-deny"),
        ('terraform "$VERB"', "ask dynamic"),
        ("terraform plan; echo terraform destroy", "allow default"),
        ("git push -f", "deny git-force-push"),
        ("aws s3 rm s3://a", "allow aws-delete"),
        ("bash deploy.sh", "deny deploy-freeze"),
        ("cat deploy.sh; kubectl get pods", "allow default"),
        ('echo > "$OUT"', "ask dynamic"),
        ("cat /etc/prod/a > b; cp deploy/prod/a .; touch /etc/production", "allow default"),
        ("git ls-files | xargs sed -i s/a/b/", "allow default"),
        (Edit(("/srv/ws/a.py",)), "allow default"),
        (Edit(("/srv/ws/a.py", "/srv/ws/x/../deploy/prod/a")), "deny production-path"),
        (McpCall("notion", "search", {}), "allow mcp"),
        (McpCall("notion", "update_page", {}), "ask mcp"),
        (McpCall("notion", "delete_page", {}), "deny mcp"),
        (McpCall("docs", "delete_page", {}), "allow default"),
    ],
)
def test_a_project_extends_and_overrides_the_defaults(action, expected):
    assert ruled(action) == expected


@pytest.mark.parametrize(
    "text",
    [
        "echo | tee /etc/prod/a",
        "cd /etc && echo > prod/a",
        "cd deploy; cd prod || exit; touch a",
        "echo >> ../../etc/./prod/a",
        "cp -t /etc/prod a",
        "cp -r prod /etc",
        'touch "운"영/설정',
        "[ a > /etc/prod/a ]",
        "mv deploy old",
        "D=/etc; dd of=$D/prod/a",
        "echo > /etc/pro?/$NAME",
        "sed -i.bak s/a/b/ deploy/prod/a",
        "env -C /etc/prod touch a",
        "tar xzf a.tgz -C /etc/prod",
        "scp a host:/etc/prod/",
        "cat <<E > api/.prod.env\nE",
        "while a; do b; done > /etc/prod/a",
        "find deploy/prod -exec chmod 600 {} +",
    ],
)
def test_a_write_to_production_is_denied(text):
    assert ruled(text) == "deny production-path"


@pytest.mark.parametrize(
    ("at", "frozen"),
    [
        ("2027-01-08T08:59Z", False),
        ("2027-01-08T09:00Z", True),
        ("2027-01-11T08:59+09:00", True),
        ("2027-01-11T09:00+09:00", False),
        ("2027-01-12T05:00+09:00", False),
        ("2027-01-12T22:00+09:00", True),
        ("2027-01-13T05:59+09:00", True),
        ("2027-01-13T22:00+09:00", False),
        ("2027-02-02T23:59-05:00", False),
        ("2027-02-04T23:59-05:00", True),
        ("2027-02-05T00:00-05:00", False),
    ],
)
def test_deploys_stop_inside_a_window_only(at, frozen):
    expected = "deny deploy-freeze" if frozen else "allow default"
    assert ruled("kubectl -n prod apply -f a.yaml", at) == expected


def window(start, end, timezone="UTC"):
    freeze = [{"start": start, "end": end, "timezone": timezone}]
    return {"deploy_commands": ["deploy"], "freeze": freeze}


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        ({"rules": {"no-such-rule": "allow"}}, "git-discard"),
        ({"rules": {"unparsed": "allow"}}, "never allowed"),
        ({"deny": [" "]}, "needs a program"),
        (window("Fri 18:00", "09:00"), "cannot read the window"),
        (window("2027-02-02", "2027-01-01"), "ends after"),
        (window("1:00", "2:00", "Seoul"), "timezone"),
        (window("1:00", "2:00") | {"deploy_commands": []}, "stops nothing"),
    ],
)
def test_a_config_that_would_not_work_is_refused(table, cause):
    with pytest.raises(ValidationError, match=cause):
        GateConfig.model_validate(table)
