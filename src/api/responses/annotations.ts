import type { MadeFile } from "../files/made.ts";
import { codePointsIn } from "../run/citation-text.ts";
import type { Draft } from "./items.ts";
import type { Annotation, EventBody } from "./wire.ts";

export function annotate({ item, index: output_index, annotations }: Draft, annotation: Annotation): EventBody {
  const at = { item_id: item.id, output_index, content_index: 0 };
  const annotation_index = annotations.push(annotation) - 1;
  return { type: "response.output_text.annotation.added", ...at, annotation_index, annotation };
}

/** One for the first place where the text gives the path of each file. */
export function fileCitations(text: string, made: ReadonlyMap<string, MadeFile>, container_id: string): Annotation[] {
  return [...made.values()].flatMap(({ file_id, filename }) => {
    const path = [filename, filename.replaceAll(" ", "%20")]
      .map((name) => `/mnt/data/${name}`)
      .find((it) => text.includes(it));
    if (path === undefined) return [];
    const before = text.slice(0, text.indexOf(path));
    const start_index = codePointsIn(before.replace(/sandbox:$/, ""));
    return {
      type: "container_file_citation",
      container_id,
      file_id,
      filename,
      start_index,
      end_index: codePointsIn(before + path),
    };
  });
}
