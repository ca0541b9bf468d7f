from tests.support.runtime import LEAD_ROLE


def test_an_admin_reloads_from_discord(team):
    site, discord = team.site, team.discord

    def reload(user):
        return discord.answer_to(discord.slash(user, team.channel, "reload"))["content"]

    assert "admin" in reload(team.lee)
    site.configure({"roles": {"admin": {"discord_roles": [LEAD_ROLE]}}})
    site.admin.ok("POST", "/v1/reload")

    site.configure({"limits": {"queue_length": 7}, "sandbox": "off"})
    assert reload(team.lee) == (
        "✅ Applied the changes to `limits.queue_length`\n⚠️ Only after a restart: `sandbox`"
    )
    site.configure({"limits": {"queue_length": "@everyone"}})
    assert "The old config stays in force" in reload(team.lee)
