import type { JSX } from "preact";
import type { OpenApproval, UserInput } from "./turns.ts";

interface ApprovalProps {
  readonly approval: OpenApproval;
  onAnswer(input: UserInput): void;
}

export function ApprovalNotice({ approval: { id, wasApproved }, onAnswer }: ApprovalProps): JSX.Element {
  return (
    <div class="notice approval">
      <span>
        {wasApproved
          ? "You approved the call, and it may have been made. It will not be made twice."
          : "The model asks to make the call above."}
      </span>
      <button type="button" class="primary" onClick={() => onAnswer({ approvalId: id, isApproved: true })}>
        {wasApproved ? "Go on" : "Approve"}
      </button>
      {!wasApproved && (
        <button type="button" onClick={() => onAnswer({ approvalId: id, isApproved: false })}>
          Deny
        </button>
      )}
    </div>
  );
}
