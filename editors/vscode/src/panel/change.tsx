// A change on its card: all that people approve with it.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Card, LandDetails } from "../api/records";
import { changedFiles, target, type ChangedFile } from "../describe";
import { t } from "./bridge";
import { Button, Paths, WebLink } from "./controls";
import { Evaluation, Files } from "./evidence";
import { Exact, Plain } from "./text";

const FIRST_FILES = 12;

export function Change({ card, details }: { card: Card; details: LandDetails }) {
  const { merge, since_last: since, stacked_on: stackedOn } = details;
  const files = changedFiles(details);
  const facts = [
    ...details.effects.map(({ kind, text }) => t(`effect.${kind}`, { text })),
    ...details.co_authors.map((author) => `Co-authored-by: ${author}`),
    details.sign_off && t("change.sign_off"),
    merge && t("change.merge", { branch: details.branch, commit: merge.commit.slice(0, 8) }),
    stackedOn && t("change.stacked", { commit: stackedOn.slice(0, 8) }),
    ...details.offers.map(({ worker }) => t("change.proposed", { worker })),
    since && !since.files.length && t("change.same_files"),
    since?.edited_by && t("change.edited_by", { name: since.edited_by.name }),
    since?.reworded && !since.edited_by && t("change.reworded"),
    !details.checks.length && t("change.no_checks"),
  ];
  return (
    <>
      <p>
        <b>
          <Plain text={details.title} />
        </b>{" "}
        {details.revision > 1 && (
          <span class="tag">{t("change.revision", { number: details.revision })}</span>
        )}
      </p>
      {details.description && <Plain text={details.description} />}
      <p class="target">
        <Exact text={target(t, details)} />{" "}
        <WebLink url={details.destination?.url}>{t("result.pull_request")}</WebLink>
      </p>
      <Warnings details={details} />
      <FileList cardId={card.id} files={files} parts={details.parts} />
      <div class="row wrap">
        {files.length > 0 && (
          <Button look="link" does={{ type: "openChange", cardId: card.id }}>
            {t("change.open")}
          </Button>
        )}
        {Boolean(since?.files.length) && (
          <Button look="link" does={{ type: "openChange", cardId: card.id, sinceLast: true }}>
            {t("change.since")}
          </Button>
        )}
      </div>
      <Evaluation of={details} card={{ id: card.id, paths: files.map((file) => file.path) }} />
      {card.run_id && <Files runId={card.run_id} files={details.evidence} />}
      {facts.map((fact) => fact && <p class="quiet">{<Plain text={fact} />}</p>)}
    </>
  );
}

function Warnings({ details }: { details: LandDetails }) {
  const lists = [
    ["change.left_out", details.left_out],
    ["change.conflicts", details.merge?.conflicts],
    ["change.unplanned", details.plan_fit?.unplanned],
    ["change.untouched", details.plan_fit?.untouched],
  ] as const;
  return (
    <>
      {details.forge_problems.map((problem) => (
        <Warning title={t("change.forge_problem")} text={t.said(problem, "")} />
      ))}
      {details.denials.map(({ by, reason, paths }) => (
        <Warning title={t("change.denial", { name: by.name })} text={reason}>
          <Paths paths={paths} />
        </Warning>
      ))}
      {details.waivers.map(({ by, reason, path, line, excerpt }) => (
        <Warning title={t("change.waiver", { name: by.name })} text={reason}>
          <Paths paths={[`${path}:${line}`, excerpt]} />
        </Warning>
      ))}
      {lists.map(([title, paths]) =>
        paths?.length ? (
          <Warning title={t(title)}>
            <Paths paths={paths} />
          </Warning>
        ) : null,
      )}
    </>
  );
}

function Warning(props: { title: string; text?: string | null; children?: ComponentChildren }) {
  return (
    <div class="alarm">
      <b>
        <Plain text={props.title} />
      </b>
      {props.text && (
        <p>
          <Plain text={props.text} />
        </p>
      )}
      {props.children}
    </div>
  );
}

function folderOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/") + 1);
}

/** As it is written under its folder. A file that came from another folder has that in full. */
function nameOf({ path, oldPath }: ChangedFile): string {
  const folder = folderOf(path);
  const name = path.slice(folder.length);
  if (!oldPath) return name;
  return `${folderOf(oldPath) === folder ? oldPath.slice(folder.length) : `/${oldPath}`} → ${name}`;
}

function FileList(props: { cardId: string; files: ChangedFile[]; parts: LandDetails["parts"] }) {
  const [showsAll, setShowsAll] = useState(false);
  // Deletions come first, so that a long list cannot hide one.
  const files = props.files.toSorted(
    (a, b) =>
      Number(b.status === "deleted") - Number(a.status === "deleted") ||
      folderOf(a.path).localeCompare(folderOf(b.path)),
  );
  const shown = showsAll ? files : files.slice(0, FIRST_FILES);
  return (
    <div>
      {shown.map((file, index) => [
        folderOf(file.path) !== folderOf(shown[index - 1]?.path ?? "") && (
          <div class="path quiet">
            <Exact text={folderOf(file.path) || "./"} />
          </div>
        ),
        <div class="row file">
          <Button
            look="link path"
            label={file.oldPath ? `${file.oldPath} → ${file.path}` : file.path}
            does={{ type: "openChange", cardId: props.cardId, path: file.path }}
          >
            <Exact text={nameOf(file)} />
          </Button>
          <span class="grow" />
          {[
            props.parts.find((part) => part.paths.includes(file.path))?.worker,
            file.status !== "modified" && t(`file.${file.status}`),
            file.mode && t(`file.${file.mode}`),
            file.binary && t("file.binary"),
          ].map((note) => note && <span class="tag">{note}</span>)}
          {file.added + file.removed > 0 && (
            <span class="counts">
              <ins>+{file.added}</ins> <del>−{file.removed}</del>
            </span>
          )}
        </div>,
      ])}
      {shown.length < files.length && (
        <button type="button" class="link" onClick={() => setShowsAll(true)}>
          {t("change.more", { count: files.length - shown.length })}
        </button>
      )}
    </div>
  );
}
