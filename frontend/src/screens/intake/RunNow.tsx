import { Play } from "lucide-react";
import { Button } from "../../components/Button";
import { ErrorNotice } from "../../components/Notice";
import { useJob } from "../../lib/jobs";

/** Takes what is in the inbox, and judges every capture that is out of date. */
export function RunNow({ isPrimary, compact }: { isPrimary?: boolean; compact?: boolean }) {
  const { start, isBusy } = useJob("/run");
  return (
    <>
      <Button
        variant={isPrimary ? "primary" : undefined}
        compact={compact}
        icon={Play}
        busy={isBusy}
        onClick={() => start.mutate()}
      >
        Run now
      </Button>
      <ErrorNotice error={start.error} />
    </>
  );
}
