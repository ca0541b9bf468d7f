import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import type { Intent } from "../chat/protocol";
import type { Key } from "../strings";
import { ask, t } from "./bridge";
import { Exact } from "./text";

interface ButtonProps {
  does: Intent;
  look?: "primary" | "link" | "link path";
  title?: string;
  /** Its name, if its text is short for that. */
  label?: string;
  children: ComponentChildren;
}

/** It is off while its request is under way. With `disabled`, it would lose the keyboard's focus. */
export function Button({ does, look, title, label, children }: ButtonProps) {
  const [isBusy, setBusy] = useState(false);
  const click = () => {
    if (isBusy) return;
    setBusy(true);
    void ask(does).then(() => setBusy(false));
  };
  return (
    <button
      type="button"
      class={look}
      title={title ?? label}
      aria-label={label}
      aria-disabled={isBusy}
      onClick={click}
    >
      {children}
    </button>
  );
}

type Status = Key extends infer K ? (K extends `status.${infer Name}` ? Name : never) : never;

export function Pill({ status, label }: { status: Status; label?: string }) {
  return <span class={`pill ${status}`}>{label ?? t(`status.${status}`)}</span>;
}

/** For addresses that the runtime gives. Any other scheme could run one of the editor's commands. */
export function WebLink({ url, children }: { url?: string | null; children: ComponentChildren }) {
  return url && /^https?:\/\//.test(url) ? <a href={url}>{children}</a> : null;
}

export function Paths({ paths }: { paths: string[] }) {
  return (
    <>
      {paths.map((path) => (
        <div class="path">
          <Exact text={path} />
        </div>
      ))}
    </>
  );
}
