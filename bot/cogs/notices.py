"""Short notes from the runtime. A feature adds one by adding the string `notice.<code>`."""

from bot.card import Card
from bot.delivery import Delivery
from bot.feature import Feature, renders
from bot.text.markup import plain


class Notices(Feature):
    @renders("notice")
    async def render(self, delivery: Delivery) -> Card:
        t, key = delivery.words, f"notice.{delivery.payload['code']}"
        fields = {
            name: plain(value, 600) if isinstance(value, str) else value
            for name, value in delivery.payload.items()
        }
        return Card(t(key, **fields) if key in t else t("notice.unknown", code=fields["code"]))
