// The user's own clone. Nothing here discards work: git refuses whatever would.
import { execFile } from "node:child_process";
import { posix } from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import type { Run } from "./api/records";
import { inert, Mistake, t } from "./messages";

// The parts of the built-in Git extension's API that are used here.
interface Git {
  git: { path: string };
  repositories: Repository[];
  getRepository(uri: vscode.Uri): Repository | null;
}

interface Repository {
  rootUri: vscode.Uri;
  fetch(options: { remote: string; ref: string }): Promise<void>;
  status(): Promise<void>;
}

type GitExtension = { enabled: boolean; getAPI(version: 1): Git };

/** Undefined where git is off, as in a workspace that is not trusted. */
async function builtInGit(): Promise<Git | undefined> {
  const extension = await vscode.extensions.getExtension<GitExtension>("vscode.git")?.activate();
  return extension?.enabled ? extension.getAPI(1) : undefined;
}

/** As an agent knows the file, also if only a folder of the repository is open. */
export async function pathInRepository(uri: vscode.Uri): Promise<string> {
  if (uri.scheme.startsWith("simdeong-")) return uri.path.slice(1);
  const root = (await builtInGit())?.getRepository(uri)?.rootUri;
  const folder = root ?? vscode.workspace.getWorkspaceFolder(uri)?.uri;
  return folder ? posix.relative(folder.path, uri.path) : posix.basename(uri.path);
}

/** Switches to the branch that the run landed on, in the open clone whose remote has its commit. */
export async function checkOut({ result }: Run) {
  const [api, branch, commit] = [await builtInGit(), result?.branch, result?.commit];
  if (!api?.repositories.length || !branch || !commit) throw new Mistake(t("git.no_clone"));
  const causes = [];
  for (const repository of api.repositories) {
    const clone = new Clone(api.git.path, repository.rootUri.fsPath);
    for (const remote of await clone.remotes()) {
      const fetched = `refs/remotes/${remote}/${branch}`;
      try {
        // Through the editor, which can ask for a password.
        await repository.fetch({ remote, ref: `+refs/heads/${branch}:${fetched}` });
      } catch (error) {
        causes.push(`${remote}: ${causeOf(error)}`);
        continue;
      }
      if (!(await clone.succeeds("merge-base", "--is-ancestor", commit, fetched))) continue;
      await clone.switchTo(branch, remote, fetched);
      await repository.status();
      void vscode.window.showInformationMessage(inert(t("git.checked_out", { branch })));
      return;
    }
  }
  const missing = t("git.not_found", { branch, commit: commit.slice(0, 8) });
  throw new Mistake([missing, ...causes].join(" "));
}

class Clone {
  constructor(
    private readonly program: string,
    private readonly folder: string,
  ) {}

  async remotes(): Promise<string[]> {
    const names = (await this.run("remote")).split("\n").filter(Boolean);
    return names.sort((a, b) => Number(b === "origin") - Number(a === "origin"));
  }

  async switchTo(branch: string, remote: string, fetched: string) {
    const local = `refs/heads/${branch}`;
    if (!(await this.succeeds("show-ref", "--verify", local))) {
      await this.run("switch", "--no-track", `--create=${branch}`, fetched);
      // `--track` fails in a clone that was made of a single branch.
      await this.run("config", `branch.${branch}.remote`, remote);
      await this.run("config", `branch.${branch}.merge`, local);
      return;
    }
    const isBehind = await this.succeeds("merge-base", "--is-ancestor", local, fetched);
    if (!isBehind && !(await this.succeeds("merge-base", "--is-ancestor", fetched, local))) {
      throw new Mistake(t("git.diverged", { branch, remote }));
    }
    if ((await this.run("branch", "--show-current")).trim() === branch) {
      await this.run("merge", "--ff-only", fetched);
      return;
    }
    // The branch moves first, so that a refusal leaves the person on the branch they were on.
    if (isBehind) await this.run("fetch", ".", `${fetched}:${local}`);
    await this.run("switch", "--end-of-options", branch);
  }

  succeeds(...command: string[]): Promise<boolean> {
    return this.run(...command).then(
      () => true,
      () => false,
    );
  }

  private async run(...command: string[]): Promise<string> {
    try {
      return (await promisify(execFile)(this.program, command, { cwd: this.folder })).stdout;
    } catch (error) {
      throw new Mistake(t("git.refused", { cause: causeOf(error) }));
    }
  }
}

function causeOf(error: unknown): string {
  const { stderr, message } = error as { stderr?: string; message: string };
  return (stderr || message).trim();
}
