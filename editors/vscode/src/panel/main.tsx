// The panel. It draws the state that the extension sends, and asks the extension for all else.
import { render } from "preact";
import type { State } from "../chat/protocol";
import { ask, t, update, useStore } from "./bridge";
import { CardView } from "./card";
import { Composer } from "./composer";
import { Button } from "./controls";
import { Plain } from "./text";
import { ThreadView } from "./thread";

function Panel() {
  const { state, problem } = useStore();
  if (!state) return null;
  const { link, projects } = state;
  const isSignedIn = link.state !== "signed_out" && link.state !== "refused";
  return (
    <div class={`panel ${link.state}`}>
      {link.state === "offline" && (
        <p class="banner" role="status" title={link.cause}>
          {t.stale(link.since)}
        </p>
      )}
      {isSignedIn ? (
        <Content state={state} />
      ) : (
        <main class="welcome">
          <p>{t(link.state === "refused" ? "sign_in.refused" : "sign_in.intro")}</p>
          <Button look="primary" does={{ type: "signIn" }}>
            {t("sign_in.button")}
          </Button>
        </main>
      )}
      {problem && (
        <div class="problem row" role="alert">
          <span class="grow">
            <Plain text={problem} />
          </span>
          <button type="button" class="link" onClick={() => update({ problem: undefined })}>
            {t("error.dismiss")}
          </button>
        </div>
      )}
      {isSignedIn && projects && !state.card && <Composer state={state} projects={projects} />}
    </div>
  );
}

function Content({ state: { thread, card, loading, projects, link } }: { state: State }) {
  if (thread) return <ThreadView key={thread.conversations[0]?.id} thread={thread} />;
  if (card) {
    return (
      <main>
        <CardView card={card} isAlone />
        <div class="row wrap">
          <Button look="link" does={{ type: "newConversation" }}>
            {t("chat.new")}
          </Button>
          {card.run_id && (
            <Button look="link" does={{ type: "openPage", runId: card.run_id }}>
              {t("run.details")}
            </Button>
          )}
        </div>
      </main>
    );
  }
  if (loading || !projects) {
    const cause = link.state === "offline" ? link.cause : undefined;
    return <main class="welcome quiet">{cause ?? t("link.connecting")}</main>;
  }
  return (
    <main class="welcome">
      <p class="quiet">{t(projects.length ? "chat.empty" : "chat.no_projects")}</p>
      {projects.length > 0 && <Button does={{ type: "openConversation" }}>{t("chat.pick")}</Button>}
    </main>
  );
}

render(<Panel />, document.body);
void ask({ type: "ready" });
