// The message box, and what goes with a request.
import { useEffect, useRef, useState } from "preact/hooks";
import type { Conversation, Project } from "../api/records";
import type { Intent, State } from "../chat/protocol";
import { ask, editDraft, t, update, useStore } from "./bridge";
import { Button } from "./controls";
import { Selectors } from "./selectors";
import { Exact } from "./text";

const WARM_UP_MS = 30_000;

export function Composer({ state, projects }: { state: State; projects: Project[] }) {
  const { draft, focus } = useStore();
  const [isSending, setSending] = useState(false);
  const [box, warmedAt] = [useRef<HTMLTextAreaElement>(null), useRef(0)];
  useEffect(() => {
    if (focus?.toType) box.current?.focus();
  }, [focus]);

  const project = projects.find((each) => each.name === draft.project) ?? projects[0];
  if (!project) return null;
  const worker = project.workers.find((each) => each.name === draft.worker)?.name ?? "";
  const receiver = receiverOf(state.thread?.conversations ?? [], worker);
  const working =
    state.thread?.exchanges
      .map(({ run }) => run)
      .filter((run) => run.state === "running" && !run.queue_place) ?? [];
  const steerable = working.find((run) => run.conversation_id === receiver?.id) ?? working.at(-1);
  const hasWords = Boolean(draft.text.trim());
  const canSend = (hasWords || state.pieces.length > 0) && !isSending && !state.loading;

  /** The text stays in the box until the runtime has it. */
  const submit = async (intent: Intent) => {
    setSending(true);
    if (await ask(intent)) {
      editDraft(({ text, mode }) => ({
        text: text.startsWith(draft.text) ? text.slice(draft.text.length) : text,
        // Sent again as a new change or a plan, a plain reply would start the work over.
        ...(intent.type === "send" && { mode: mode === "ask" ? mode : "auto", choice: undefined }),
      }));
      update({ focus: {} });
    }
    setSending(false);
  };
  const send = () => {
    if (canSend) void submit({ type: "send", draft: { ...draft, project: project.name, worker } });
  };
  const steer = () => {
    if (steerable && canSend && hasWords)
      void submit({ type: "steer", runId: steerable.id, text: draft.text });
  };
  const type = (text: string) => {
    editDraft(() => ({ text }));
    if (receiver && Date.now() - warmedAt.current > WARM_UP_MS) {
      warmedAt.current = Date.now();
      void ask({ type: "warmUp", conversationId: receiver.id });
    }
  };
  const press = (event: KeyboardEvent) => {
    // Enter also ends a syllable that is being composed, as in Korean.
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    (steerable && (event.ctrlKey || event.metaKey) ? steer : send)();
  };

  const label = t(state.thread ? "write.reply" : "write.new");
  return (
    <footer class="stack">
      {receiver && <Fill conversation={receiver} />}
      {state.pieces.map((name, index) => (
        <div key={name} class="row piece">
          <span class="path grow">
            <Exact text={name} />
          </span>
          <Button
            look="link"
            label={t("write.remove", { name })}
            does={{ type: "removePiece", index }}
          >
            ×
          </Button>
        </div>
      ))}
      <textarea
        ref={box}
        aria-label={label}
        placeholder={label}
        value={draft.text}
        onInput={(event) => type(event.currentTarget.value)}
        onKeyDown={press}
      />
      <div class="row wrap">
        <Button look="link" does={{ type: "addSelection" }}>
          {t("write.selection")}
        </Button>
        <Button look="link" does={{ type: "addFile" }}>
          {t("write.file")}
        </Button>
        <span class="grow" />
        {steerable && (
          <button
            type="button"
            title={t("write.steer_hint")}
            disabled={!canSend || !hasWords}
            onClick={steer}
          >
            {t("write.steer")}
          </button>
        )}
        <button type="button" class="primary" disabled={!canSend} onClick={send}>
          {t(
            working.some((run) => run.conversation_id === receiver?.id)
              ? "write.queue"
              : "write.send",
          )}
        </button>
      </div>
      <Selectors draft={draft} projects={projects} project={project} receiver={receiver} />
    </footer>
  );
}

/** Another worker than the thread's own has a child conversation, with its own session and model. */
function receiverOf([own, ...children]: Conversation[], worker: string) {
  if (!worker || worker === own?.worker) return own;
  return children.find((each) => each.mode === "code" && each.worker === worker);
}

function Fill({ conversation }: { conversation: Conversation }) {
  const session = conversation.sessions.at(-1);
  if (!session) return null;
  if (session.status === "handing_off") return <p class="quiet">{t("session.handing_off")}</p>;
  const label = t("session.fill", { percent: Math.round(session.usage_ratio * 100) });
  return (
    <div class="row quiet">
      <progress value={session.usage_ratio} aria-label={label} />
      <span class="grow">{[label, session.model].filter(Boolean).join(" · ")}</span>
      <Button
        look="link"
        title={t("session.hand_off_hint")}
        does={{ type: "handOff", conversationId: conversation.id }}
      >
        {t("session.hand_off")}
      </Button>
    </div>
  );
}
