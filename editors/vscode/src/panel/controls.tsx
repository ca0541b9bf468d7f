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
  children: ComponentChildren;
}

/** It is off while its request is under way, so a double click asks once. */
export function Button({ does, look, title, children }: ButtonProps) {
  const [isBusy, setBusy] = useState(false);
  const click = () => {
    setBusy(true);
    void ask(does).then(() => setBusy(false));
  };
  return (
    <button type="button" class={look} title={title} disabled={isBusy} onClick={click}>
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
