// An approval: what is asked, who has voted, and the buttons that the runtime says are mine.
import { subjectOf, type Card, type LineComment } from "../api/records";
import { headline, oneLine, question } from "../describe";
import { ask, editDraft, t, update, useStore } from "./bridge";
import { Change } from "./change";
import { Button, Paths, Pill } from "./controls";
import { Exact, Plain } from "./text";

const INTENTS = { approve: "approve", "request-changes": "requestChanges", deny: "deny" } as const;
const TONES = {
  pending: "awaiting_approval",
  approved: "passed",
  denied: "denied",
  expired: "expired",
  voided: "superseded",
} as const;

export function CardView({ card, isAlone }: { card: Card; isAlone?: boolean }) {
  const comments = useStore().state?.comments[card.id] ?? [];
  const body = (
    <>
      <Subject card={card} />
      <Standing card={card} />
      {comments.length > 0 && <Unsent card={card} comments={comments} />}
    </>
  );
  if (card.state !== "pending") {
    return (
      <details id={card.id} class="card" open={isAlone || comments.length > 0}>
        <summary class="row">
          <span class="grow">{oneLine(headline(card), 80)}</span>
          <Pill status={TONES[card.state]} label={t(`state.${card.state}`)} />
        </summary>
        <div class="stack">{body}</div>
      </details>
    );
  }
  const actions = (["approve", "request-changes", "deny"] as const).filter((action) =>
    card.actions.includes(action),
  );
  return (
    <section id={card.id} class="card stack waiting" aria-label={question(t, card)}>
      <h3>{question(t, card)}</h3>
      {body}
      <div class="row wrap">
        {actions.map((action) => (
          <Button
            key={action}
            look={
              action === (comments.length ? "request-changes" : "approve") ? "primary" : undefined
            }
            does={{ type: INTENTS[action], cardId: card.id }}
          >
            {t(`${card.kind === "plan" ? "plan" : "card"}.${action}`)}
          </Button>
        ))}
      </div>
    </section>
  );
}

function Subject({ card }: { card: Card }) {
  const { kind, details } = subjectOf(card);
  switch (kind) {
    case "land":
      return <Change card={card} details={details} />;
    case "plan":
      return (
        <>
          <b>
            <Plain text={details.title} />
          </b>
          <ol>
            {details.steps.map((step) => (
              <li>
                <Plain text={step} />
              </li>
            ))}
          </ol>
          {details.paths.map(({ path, access, owner }) => (
            <div class="row">
              <Paths paths={[path]} />
              <span class="grow" />
              <span class="tag">{[t(`access.${access}`), owner].filter(Boolean).join(" · ")}</span>
            </div>
          ))}
          {!details.self_approval && <p class="quiet">{t("plan.bars_approval")}</p>}
        </>
      );
    case "command":
      return (
        <>
          <pre class="whole">
            <Exact text={details.command} />
          </pre>
          <Plain text={t.said(details.sentence, details.reason)} />
          <p class="quiet">
            <Exact text={t("card.command", { cwd: details.cwd, rule: details.rule })} />
          </p>
        </>
      );
    case "scope":
    case "host":
      return (
        <>
          <Paths paths={kind === "scope" ? details.paths : details.hosts} />
          <Plain text={details.reason} />
          <p class="quiet">{t(`card.${kind}`)}</p>
        </>
      );
    case "external":
      return (
        <>
          <b>
            <Plain text={details.title} />
          </b>
          <Plain text={details.details} />
        </>
      );
  }
}

function Standing({ card }: { card: Card }) {
  const { kind, details } = subjectOf(card);
  const authors = kind === "land" && details.authors.length ? details.authors : [card.requester];
  const lines = [
    t("card.asked_by", { names: authors.map((each) => each.name).join(", ") }),
    ...card.votes.map(({ voter, decision, reason }) =>
      [t(`vote.${decision}`, { name: voter.name }), reason].filter(Boolean).join(": "),
    ),
    ...card.missing.map(({ worker, count, roles, possible }) =>
      [
        worker && `${worker}:`,
        roles.length > 0 && t("card.missing", { count, roles: roles.join(", ") }),
        !possible && `(${t("card.impossible")})`,
      ]
        .filter(Boolean)
        .join(" "),
    ),
    card.void_reason && t.said(card.void_reason.sentence, card.void_reason.text),
    card.state === "pending" && t("card.expires", { time: t.time(card.expires_at) }),
    t.said(card.cannot_approve, ""),
  ];
  return (
    <p class="quiet">
      <Plain text={lines.filter(Boolean).join("\n")} />
    </p>
  );
}

function placeOf({ path, side = "after", line, end_line: last }: LineComment): string {
  const place = `${path}:${line}${last && last > line ? `-${last}` : ""}`;
  return side === "after" ? place : t(`comment.${side}`, { place });
}

/** Comments outlive their card, since someone else may close it in the middle of a review. */
function Unsent({ card, comments }: { card: Card; comments: LineComment[] }) {
  const text = comments.map((each) => `${placeOf(each)}\n${each.text}`).join("\n\n");
  const drop = { type: "dropComments", cardId: card.id } as const;
  const reuse = () => {
    editDraft((draft) => ({ text: [draft.text, text].filter(Boolean).join("\n\n") }));
    update({ focus: { toType: true } });
    void ask(drop);
  };
  return (
    <div class="unsent stack">
      <b>{t("comment.count", { count: comments.length })}</b>
      <Plain text={text} />
      {!card.actions.includes("request-changes") && (
        <div class="row wrap">
          <button type="button" class="link" onClick={reuse}>
            {t("comment.reuse")}
          </button>
          <Button look="link" does={drop}>
            {t("comment.drop")}
          </Button>
        </div>
      )}
    </div>
  );
}
