// The menus under the message box: project, worker, mode, model and effort.
import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Choice, Conversation, Project } from "../api/records";
import type { Draft, Mode } from "../chat/protocol";
import { editDraft, t } from "./bridge";

const MODES: Mode[] = ["auto", "code", "plan", "ask"];

interface Props {
  draft: Draft;
  projects: Project[];
  project: Project;
  /** The conversation that the next request goes to, if it exists already. */
  receiver?: Conversation;
}

export function Selectors({ draft, projects, project, receiver }: Props) {
  const choice: Choice = draft.choice ?? receiver?.choice ?? {};
  const choose = (changes: Choice) => editDraft(() => ({ choice: { ...choice, ...changes } }));
  const worker = project.workers.find((each) => each.name === draft.worker);
  const used = choice.engine ?? receiver?.sessions.at(-1)?.engine ?? worker?.engine;
  const engine = project.engines.find((each) => each.name === used) ?? project.engines[0];
  // The box must stay while "gpt-5.4-mini" is typed, although "gpt-5.4" is in the menu.
  const [typed, setTyped] = useState<string>();
  const isTyped =
    choice.model != null && (choice.model === typed || !engine?.models.includes(choice.model));
  const type = (name: string) => {
    setTyped(name);
    choose({ model: name });
  };
  const model = isTyped ? "…" : (choice.model ?? "");
  const pickModel = (value: string) => {
    const [name, picked] = value.split(" ");
    const chosen = project.engines.find((each) => each.name === name)?.name ?? null;
    setTyped(undefined);
    choose({ engine: chosen, model: picked === "…" ? "" : picked || null });
  };
  return (
    <div class="selectors">
      <Menu
        label={t("write.project")}
        value={project.name}
        disabled={Boolean(draft.conversationId)}
        pick={(name) => editDraft(() => ({ project: name, worker: "", choice: undefined }))}
      >
        {projects.map(({ name }) => (
          <option value={name}>{name}</option>
        ))}
      </Menu>
      <Menu
        label={t("write.worker")}
        value={worker?.name ?? ""}
        pick={(name) => editDraft(() => ({ worker: name }))}
      >
        <option value="">{t("mode.auto")}</option>
        {project.workers.map(({ name, description }) => (
          <option value={name} title={description}>
            {name}
          </option>
        ))}
      </Menu>
      <Menu
        label={t("write.mode")}
        value={draft.mode}
        pick={(mode) => editDraft(() => ({ mode: mode as Mode }))}
      >
        {MODES.map((mode) => (
          <option value={mode}>{t(`mode.${mode}`)}</option>
        ))}
      </Menu>
      <Menu
        label={t("write.model")}
        value={choice.engine || model ? `${choice.engine ?? engine?.name ?? ""} ${model}` : ""}
        pick={pickModel}
      >
        <option value="">{t("write.default")}</option>
        {project.engines.map(({ name, models }) => (
          <optgroup label={name}>
            <option value={`${name} `}>{`${name} (${t("write.default")})`}</option>
            {models.map((each) => (
              <option value={`${name} ${each}`}>{each}</option>
            ))}
            <option value={`${name} …`}>{t("write.other")}</option>
          </optgroup>
        ))}
      </Menu>
      <Menu
        label={t("write.effort")}
        value={choice.effort ?? ""}
        pick={(effort) => choose({ effort: effort || null })}
      >
        <option value="">{t("write.default")}</option>
        {[...new Set([...(engine?.efforts ?? []), choice.effort])].map(
          (effort) => effort && <option value={effort}>{effort}</option>,
        )}
      </Menu>
      {isTyped && (
        <label>
          {t("write.model_name")}
          <input
            value={choice.model ?? ""}
            onInput={(event) => type(event.currentTarget.value.trim())}
          />
        </label>
      )}
    </div>
  );
}

interface MenuProps {
  label: string;
  value: string;
  disabled?: boolean;
  pick: (value: string) => void;
  children: ComponentChildren;
}

function Menu({ label, pick, children, ...state }: MenuProps) {
  return (
    <label>
      {label}
      <select {...state} aria-label={label} onChange={(event) => pick(event.currentTarget.value)}>
        {children}
      </select>
    </label>
  );
}
