// One request and all that came of it.
import { subjectOf, type Card, type Exchange, type Result, type Run } from "../api/records";
import { oneLine } from "../describe";
import { t } from "./bridge";
import { CardView } from "./card";
import { Button, Paths, Pill, WebLink } from "./controls";
import { Evaluation, Files } from "./evidence";
import { QuestionView } from "./question";
import { Exact, Plain, Prose } from "./text";

const LONG_REQUEST = 1_200;

export function ExchangeView({ exchange }: { exchange: Exchange }) {
  const { run, cards, questions } = exchange;
  const asked = [...cards, ...questions].sort(
    (a, b) => Date.parse(a.created_at) - Date.parse(b.created_at),
  );
  const replies = cards.map(replyOn);
  return (
    <article class="stack">
      <Request exchange={exchange} />
      {asked.map((each) =>
        "items" in each ? (
          <QuestionView key={each.id} question={each} />
        ) : (
          <div key={each.id} class="stack">
            {replies.indexOf(replyOn(each)) === cards.indexOf(each) && (
              <Prose text={replyOn(each)} />
            )}
            <CardView card={each} />
          </div>
        ),
      )}
      {run.result && <Outcome exchange={exchange} result={run.result} shown={replies} />}
      <Files runId={run.id} files={[...(run.result?.artifacts ?? []), ...run.shown_files]} />
      {run.refused_files.map(({ name, sentence, reason }) => (
        <p class="quiet">
          <Plain text={t("result.not_attached", { name, reason: t.said(sentence, reason) })} />
        </p>
      ))}
      <WaysOn exchange={exchange} />
      <Progress run={run} />
    </article>
  );
}

/** What the agent said when it put the card up. */
function replyOn(card: Card): string {
  const { kind, details } = subjectOf(card);
  if (kind === "land") return t.said(details.sentence, details.summary);
  return kind === "plan" ? details.summary : "";
}

function Request({ exchange: { run, selections } }: { exchange: Exchange }) {
  const prompt = t.said(run.prompt_sentence, run.prompt);
  return (
    <div class="request">
      <div class="row quiet">
        <b class="grow">
          <Plain text={run.requester.name} />
        </b>
        <time>{t.time(run.created_at)}</time>
      </div>
      {prompt.length > LONG_REQUEST ? (
        <details>
          <summary class="row">{oneLine(prompt, 160)}</summary>
          <Plain text={prompt} />
        </details>
      ) : (
        <Plain text={prompt} />
      )}
      <div class="quiet">
        <Paths paths={[...selections, ...run.attachments.map((file) => file.name)]} />
      </div>
    </div>
  );
}

function Progress({ run }: { run: Run }) {
  const worded = new Map(run.progress_sentences.map((each) => [each.en, each]));
  const lines = run.state === "running" ? run.progress : [];
  const isJoint = run.parts.some((part) => part.state !== "done");
  const workers = run.parts.map(({ worker, state }) =>
    isJoint ? `${worker} (${t(`part.${state}`)})` : worker,
  );
  return (
    <>
      {lines.length > 0 && (
        <div class="progress" role="log">
          {lines.map((line) => (
            <div>
              <Plain text={oneLine(t.said(worded.get(line), line), 200)} />
            </div>
          ))}
        </div>
      )}
      <div class="row quiet">
        <Status run={run} />
        <span class="grow">{workers.join(" + ") || run.worker}</span>
        {!run.result && (
          <Button look="link" does={{ type: "stop", runId: run.id }}>
            {t(run.queue_place ? "run.withdraw" : "run.stop")}
          </Button>
        )}
        <Button look="link" does={{ type: "openPage", runId: run.id }}>
          {t("run.details")}
        </Button>
      </div>
    </>
  );
}

function Status({ run: { state, result, queue_place: place, not_before, paused } }: { run: Run }) {
  if (result) {
    return (
      <Pill status={result.outcome === "succeeded" && result.commit ? "landed" : result.outcome} />
    );
  }
  if (place) return <Pill status="running" label={t("run.queue_place", { place })} />;
  if (not_before)
    return <Pill status={state} label={t("run.starts", { time: t.time(not_before) })} />;
  return <Pill status={state} label={paused && state === "queued" ? t("run.paused") : undefined} />;
}

function Outcome({
  exchange,
  result,
  shown,
}: {
  exchange: Exchange;
  result: Result;
  shown: string[];
}) {
  const runId = exchange.run.id;
  const words = [t.said(result.sentence, result.summary), result.reply];
  const cardHasIt = exchange.cards.some((card) => card.kind === "land");
  return (
    <>
      {words.map((text) => !shown.includes(text) && <Prose text={text} />)}
      {result.violations.map(({ path, sentence, reason }) => (
        <div class="alarm">
          <Paths paths={[path]} />
          <Plain text={t.said(sentence, reason)} />
        </div>
      ))}
      {result.suspects.map(({ id, path, line, excerpt, own }) => (
        <div class="alarm">
          <Paths paths={[`${path}:${line}`, excerpt]} />
          {!own && exchange.next_steps.suspects.includes(id) && (
            <Button look="link" does={{ type: "waive", suspectId: id }}>
              {t("result.waive")}
            </Button>
          )}
        </div>
      ))}
      {(!cardHasIt || result.verdict === "fail") && <Evaluation of={result} />}
      {!cardHasIt && <Files runId={runId} files={result.evidence} />}
      {result.commit && (
        <div class="row wrap">
          <span class="path grow">
            {result.commit.slice(0, 8)} → <Exact text={result.branch ?? ""} />
          </span>
          <WebLink url={result.url}>{t("result.pull_request")}</WebLink>
          <Button does={{ type: "checkOut", runId }}>{t("result.check_out")}</Button>
        </div>
      )}
    </>
  );
}

function WaysOn({ exchange: { run, next_steps: steps } }: { exchange: Exchange }) {
  return (
    <>
      {steps.offers.map(({ id: offerId, worker, task, sentence, paths, can_join }) => (
        <div key={offerId} class="card stack">
          <Plain text={t.said(sentence, task)} />
          <Paths paths={paths} />
          <div class="row wrap">
            <Button does={{ type: "accept", offerId }}>{t("result.accept", { worker })}</Button>
            {can_join && (
              <Button does={{ type: "join", offerId }}>{t("result.join", { worker })}</Button>
            )}
          </div>
        </div>
      ))}
      {steps.actions.length > 0 && (
        <div class="row wrap">
          {steps.actions.map((way) => (
            <Button key={way} does={{ type: "goOn", runId: run.id, way }}>
              {t(`way.${way}`)}
            </Button>
          ))}
        </div>
      )}
    </>
  );
}
