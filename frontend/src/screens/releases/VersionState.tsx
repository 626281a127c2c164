import { Badge, Status } from "../../components/Badge";
import type { Version } from "./types";

export const STATES: Record<string, string> = {
  candidate: "It passed its proof, and waits for a person to approve or reject it.",
  approved: "A person approved it for use.",
  unproven: "Its build has not finished. If none is under way, build it again with the same choices.",
  failed: "It failed a check, and cannot be approved. Proof says which.",
  rejected: "A person turned it down, for good.",
  recalled: "It was taken back, and must not be used. Its files are as they were: tell those who have a copy.",
  blocked: "A capture in it has lost a right, so it cannot be approved. Build a new version.",
  erased: "Its files were erased, and its number stays taken.",
};

export function VersionState({ version }: { version: Version }) {
  return (
    <>
      <Status value={version.state} title={STATES[version.state]} />
      {version.is_latest && (
        <Badge tone="info" title={`${version.program}@latest stands for this version`}>
          latest
        </Badge>
      )}
      {version.is_pilot && <Badge title="A trial on a sample, which cannot be approved">pilot</Badge>}
    </>
  );
}
