// What the runtime found out about a change, and the files that a run made.
import type { Artifact, Check, Finding, LandDetails } from "../api/records";
import { t } from "./bridge";
import { Button, Pill } from "./controls";
import { Exact, Plain, Prose } from "./text";

type Evaluated = Pick<
  LandDetails,
  "checks" | "verdict" | "review" | "review_sentence" | "findings"
>;

/** With a card, a finding in one of its files opens there. */
export function Evaluation({ of, card }: { of: Evaluated; card?: CardFiles }) {
  return (
    <>
      {of.checks.map((check) => (
        <CheckResult check={check} />
      ))}
      {of.verdict && (
        <div class="row">
          <span class="grow">{t("change.verdict")}</span>
          <Pill status={of.verdict} />
        </div>
      )}
      {of.review && <Prose text={t.said(of.review_sentence, of.review)} />}
      {of.findings.map((finding) => (
        <Remark finding={finding} card={card} />
      ))}
    </>
  );
}

interface CardFiles {
  id: string;
  paths: string[];
}

function CheckResult({ check }: { check: Check }) {
  const cause = t.said(check.sentence, check.cause);
  return (
    <details open={check.status === "newly_failing"}>
      <summary class="row">
        <span class="path grow">
          <Exact text={check.command} />
        </span>
        <Pill status={check.status} />
      </summary>
      {check.tests && <p class="quiet">{t("change.tests", check.tests)}</p>}
      {[cause, ...check.failures.map(({ name, message }) => `${name}\n${message}`), check.output]
        .map((text) => text.trim())
        .filter((text, index, all) => text && all.indexOf(text) === index)
        .map((text) => (
          <pre>
            <Plain text={text} />
          </pre>
        ))}
    </details>
  );
}

function Remark({ finding, card }: { finding: Finding; card?: CardFiles }) {
  const { file: path, line } = finding;
  const place = <Exact text={[path, line].filter(Boolean).join(":")} />;
  return (
    <div class="finding">
      <div class="row">
        {path && card?.paths.includes(path) ? (
          <Button
            look="link path"
            does={{ type: "openChange", cardId: card.id, path, line: line ?? undefined }}
          >
            {place}
          </Button>
        ) : (
          <span class="path">{place}</span>
        )}
        <span class="grow" />
        <Pill status={finding.severity} />
      </div>
      <Prose text={t.said(finding.sentence, finding.message)} />
    </div>
  );
}

export function Files({ runId, files }: { runId: string; files: Artifact[] }) {
  return (
    <>
      {files.map(({ path }) => (
        <div class="row">
          <Button look="link path" does={{ type: "openArtifact", runId, path }}>
            <Exact text={path} />
          </Button>
          <span class="grow" />
          <Button look="link" does={{ type: "saveArtifact", runId, path }}>
            {t("result.save")}
          </Button>
        </div>
      ))}
    </>
  );
}
