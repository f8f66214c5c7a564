/**
 * The coding tools that gpt-oss was trained on, as borislavmavrin/harmonyagent declares them (MIT; see NOTICE).
 * The model's coding results were measured with these words, so they must not be reworded.
 */
import type { FunctionTool, JsonObject, Namespace } from "./message.ts";

const described = (type: string, description: string): JsonObject => ({ type, description });

export const EXEC_FUNCTION: FunctionTool = {
  name: "exec",
  description: [
    "Runs a shell command and returns its output.",
    '- The arguments to `shell` will be passed to execvp(). Most terminal commands should be prefixed with ["bash", "-lc"].',
    "- Always set the `workdir` param when using the shell function. Do not use `cd` unless absolutely necessary.",
  ].join("\n"),
  parameters: {
    type: "object",
    properties: { command: { ...described("array", "The command to execute"), items: { type: "string" } } },
    required: ["command"],
  },
};

export const PATCH_FUNCTION: FunctionTool = {
  name: "apply_patch",
  description: "Patch a file",
  parameters: {
    type: "object",
    properties: {
      patch: { ...described("string", "Formatted patch code"), default: "*** Begin Patch\n*** End Patch\n" },
    },
  },
};

export const CONTAINER: Namespace = { name: "container", description: "Container tools.", tools: [EXEC_FUNCTION] };

export const REPO_BROWSER: Namespace = {
  name: "repo_browser",
  description: "Repository browsing tools for exploring code structure.",
  tools: [
    {
      name: "print_tree",
      description: "Prints a tree view of the repository file structure.",
      parameters: {
        type: "object",
        properties: {
          path: described("string", "Root path to start the tree from. Use empty string for repo root."),
          depth: described("number", "Maximum directory depth to display."),
        },
        required: ["path", "depth"],
      },
    },
    {
      name: "search",
      description: "Searches repository file contents for a query string and returns matching file paths.",
      parameters: {
        type: "object",
        properties: {
          path: described("string", "Directory to search in. Use empty string for repo root."),
          query: described("string", "Search query or pattern to look for."),
          max_results: described("number", "Maximum number of results to return."),
        },
        required: ["path", "query"],
      },
    },
    {
      name: "open_file",
      description: "Opens a file and returns its contents between the specified line range.",
      parameters: {
        type: "object",
        properties: {
          path: described(
            "string",
            "Path to the file to open. Full absolute path or relative to the current working directory.",
          ),
          line_start: described("number", "First line number to display (1-indexed)."),
          line_end: described("number", "Last line number to display (1-indexed)."),
          line_numbers: described("boolean", "If true, prefix each output line with its line number in the file."),
        },
        required: ["path"],
      },
    },
    {
      name: "list_dir",
      description: "Lists entries in a directory with optional depth control.",
      parameters: {
        type: "object",
        properties: {
          path: described("string", "Directory path to list. Use empty string for repo root."),
          depth: described("number", "Maximum directory depth to traverse."),
        },
        required: ["path"],
      },
    },
    PATCH_FUNCTION,
  ],
};

export const CODING_NAMESPACES: readonly Namespace[] = [CONTAINER, REPO_BROWSER];

const CODING_RECIPIENTS: ReadonlySet<string | undefined> = new Set(
  CODING_NAMESPACES.flatMap(({ name, tools }) => tools.map((tool) => `${name}.${tool.name}`)),
);

export const isCodingTool = (recipient: string | undefined): boolean => CODING_RECIPIENTS.has(recipient);
