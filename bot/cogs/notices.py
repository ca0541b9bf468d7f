"""Short notices from the runtime. A feature adds one by adding the string `notice.<code>`."""

from msgspec import convert

from bot.card import Card
from bot.delivery import Delivery
from bot.feature import Feature, renders
from bot.models import NoticePayload, Sentence
from bot.text.markup import plain, quote


class Notices(Feature):
    @renders("notice")
    async def render(self, delivery: Delivery) -> Card:
        t, code = delivery.strings, convert(delivery.payload, NoticePayload).code
        key = f"notice.{code}"
        worded = convert(delivery.payload.get("sentences", {}), dict[str, Sentence])
        fields = {
            name: plain(t.said(worded.get(name), value), 600) if isinstance(value, str) else value
            for name, value in delivery.payload.items()
        }
        if isinstance(said := delivery.payload.get("quote"), str):
            fields["quote"] = quote(said, 900, 12)
        return Card(t(key, **fields) if key in t else t("notice.unknown", code=plain(code, 600)))
