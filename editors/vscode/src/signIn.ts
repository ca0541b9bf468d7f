import * as vscode from "vscode";
import { Refusal } from "./api/http";
import type { Connection } from "./connection";
import { inert, Mistake, t } from "./messages";

const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

let lastAddress = "http://127.0.0.1:8770";

export async function signIn(connection: Connection) {
  const dialog = { title: t("sign_in.button"), ignoreFocusOut: true };
  const typed = await vscode.window.showInputBox({
    ...dialog,
    prompt: t("sign_in.address"),
    value: connection.address ?? lastAddress,
    validateInput: judgeAddress,
  });
  if (typed === undefined) return;
  const url = new URL(typed.trim());
  const address = (lastAddress = url.origin + url.pathname.replace(/(\/v1)?\/*$/, ""));
  const token = await vscode.window.showInputBox({
    ...dialog,
    prompt: t("sign_in.token"),
    password: true,
    validateInput: (text) => (/^\s*[!-~]+\s*$/.test(text) ? null : t("sign_in.bad_token")),
  });
  if (token === undefined) return;
  const name = await connection.signIn({ address, token: token.trim() }).catch((error: unknown) => {
    const isRefused = error instanceof Refusal && error.problem.status === 401;
    throw isRefused ? new Mistake(t("sign_in.refused")) : error;
  });
  vscode.window.setStatusBarMessage(inert(t("sign_in.done", { name })), 5_000);
}

function judgeAddress(text: string): vscode.InputBoxValidationMessage | string | null {
  const url = URL.canParse(text.trim()) ? new URL(text.trim()) : null;
  if (!url || !/^https?:$/.test(url.protocol)) return t("sign_in.bad_address");
  if (url.protocol === "https:" || LOOPBACK.test(url.hostname)) return null;
  return { message: t("sign_in.unencrypted"), severity: vscode.InputBoxValidationSeverity.Warning };
}
