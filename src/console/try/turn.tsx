import type { JSX } from "preact";
import type { OutputItem, ServerCall } from "../../api/responses/wire.ts";
import { toMessages } from "../../api/runs/item-messages.ts";
import { listEndings } from "../../api/runs/labels.ts";
import { downloadFile } from "../api.ts";
import { OutsideLink } from "../parts/markdown.tsx";
import { Message } from "../parts/message.tsx";
import { Failure, Loading } from "../parts/states.tsx";
import { useAction } from "../resource.tsx";
import { type ChatTurn, isInHistory } from "./turns.ts";

export function TurnView({ turn: { input, response, error, isRunning } }: { turn: ChatTurn }): JSX.Element {
  const endings = response ? listEndings(response) : [];
  return (
    <article class="turn">
      <div class="asked">
        <p class="plain">{"text" in input ? input.text : <i>{input.isApproved ? "Approved" : "Denied"}</i>}</p>
        {"files" in input &&
          input.files.map(({ name }) => (
            <bdi key={name} class="tag">
              {name}
            </bdi>
          ))}
      </div>
      {response?.output.map((item) => (
        <Item key={item.id} item={item} />
      ))}
      {isRunning && <Loading>Working…</Loading>}
      {response?.status === "cancelled" && (
        <p class="notice">
          Stopped.{" "}
          {isInHistory(response) ? "The next turn will know of the call." : "The next turn goes on without this one."}
        </p>
      )}
      {endings.map((message) => (
        <Failure key={message} error={{ message }} />
      ))}
      {error && <Failure error={error} />}
    </article>
  );
}

function Item({ item }: { item: OutputItem }): JSX.Element {
  const notes = item.type === "message" ? item.content.flatMap(({ annotations }) => annotations) : [];
  const sources = new Map(notes.flatMap((note) => (note.type === "url_citation" ? [[note.url, note.title]] : [])));
  return (
    <>
      {toMessages(item).map((message) => (
        <Message key={message.type} message={message} />
      ))}
      {"files" in item && <MadeFiles item={item} />}
      {sources.size > 0 && (
        <p class="attachments">
          {[...sources].map(([url, title]) => (
            <OutsideLink key={url} url={url}>
              {title || url}
            </OutsideLink>
          ))}
        </p>
      )}
    </>
  );
}

function MadeFiles({ item }: { item: ServerCall }): JSX.Element | null {
  const download = useAction();
  if (!item.files?.length) return null;
  return (
    <div class="attachments">
      {item.type === "code_interpreter_call" &&
        item.outputs?.map(
          (output, at) => output.type === "image" && <img key={at} src={output.url} alt="Made by python" />,
        )}
      {item.files.map(({ file_id, filename }) => (
        <button
          key={file_id}
          type="button"
          onClick={() => download.start(() => downloadFile(`files/${file_id}/content`, filename))}
        >
          Download <bdi>{filename}</bdi>
        </button>
      ))}
      {download.error && <Failure error={download.error} />}
    </div>
  );
}
