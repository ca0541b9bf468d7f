// A conversation from top to bottom, which keeps its end in view while it grows.
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Conversation, Session } from "../api/records";
import type { Thread } from "../chat/protocol";
import { oneLine } from "../describe";
import { t, useStore } from "./bridge";
import { Button, WebLink } from "./controls";
import { ExchangeView } from "./exchange";
import { Plain } from "./text";

export function ThreadView({ thread }: { thread: Thread }) {
  const { focus } = useStore();
  const [list, isAtEnd] = [useRef<HTMLElement>(null), useRef(true)];
  const noteScroll = ({ scrollHeight, scrollTop, clientHeight }: HTMLElement) =>
    (isAtEnd.current = scrollHeight - scrollTop - clientHeight < 40);
  useLayoutEffect(() => {
    if (isAtEnd.current) list.current?.scrollTo(0, list.current.scrollHeight);
  });
  useLayoutEffect(() => {
    if (focus?.id) document.getElementById(focus.id)?.scrollIntoView();
    else if (focus) list.current?.scrollTo(0, list.current.scrollHeight);
    if (list.current) noteScroll(list.current);
  }, [focus]);

  const start = thread.hasEarlier ? Date.parse(thread.exchanges[0]?.run.created_at ?? "") : 0;
  const entries = [
    ...thread.exchanges.map((exchange) => ({
      at: Date.parse(exchange.run.created_at),
      view: <ExchangeView key={exchange.run.id} exchange={exchange} />,
    })),
    ...thread.conversations.flatMap(({ sessions, worker }) =>
      sessions.slice(1).map((session, index) => ({
        at: Date.parse(session.created_at),
        view: <HandOff key={session.id} from={sessions[index]} to={session} worker={worker} />,
      })),
    ),
  ];
  return (
    <>
      {thread.conversations[0] && <Heading conversation={thread.conversations[0]} />}
      <main ref={list} onScroll={(event) => noteScroll(event.currentTarget)}>
        {thread.hasEarlier && <Button does={{ type: "earlier" }}>{t("chat.earlier")}</Button>}
        {entries
          .filter(({ at }) => at >= start)
          .sort((a, b) => a.at - b.at)
          .map(({ view }) => view)}
      </main>
    </>
  );
}

function Heading({ conversation: { place, title } }: { conversation: Conversation }) {
  const ids = place?.guild_id && place.thread_id && `${place.guild_id}/${place.thread_id}`;
  return (
    <header class="row">
      <h2 class="grow">{oneLine(place?.title || title) || t("run.untitled")}</h2>
      <WebLink url={ids && `https://discord.com/channels/${ids}`}>{t("chat.discord")}</WebLink>
    </header>
  );
}

function HandOff({ from, to, worker }: { from?: Session; to: Session; worker?: string | null }) {
  const percent = Math.round((from?.usage_ratio ?? 0) * 100);
  const what = t(from?.status === "handed_off" ? "session.handed_off" : "session.replaced", {
    percent,
  });
  return (
    <details class="hand-off quiet">
      <summary class="row">{[what, worker].filter(Boolean).join(" · ")}</summary>
      <Plain text={to.briefing ?? ""} />
    </details>
  );
}
