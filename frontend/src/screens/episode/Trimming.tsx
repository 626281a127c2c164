import { useMutation } from "@tanstack/react-query";
import { Scissors, Undo2 } from "lucide-react";
import { Button } from "../../components/Button";
import { ErrorNotice, Notice } from "../../components/Notice";
import { post, useWrite } from "../../lib/api";
import { toast } from "../../lib/toasts";
import { proposeTrim } from "../../player/bounds";
import type { Span } from "../../player/types";
import type { PanelProps } from "./SidePanel";
import type { Episode, Shown } from "./types";

/** The ways to a trim besides dragging. Each only proposes one, which the player then offers to save. */
export function Trimming({ details, player, episode, shown }: PanelProps & { episode: Episode; shown: Shown }) {
  const span = details.timeline?.episodes.find(({ id }) => id === episode.id);
  const marks = player.marks.useValue();
  const propose = (bounds: Partial<Span>) => span && proposeTrim(player, details, span, bounds);
  const idle = useMutation({
    mutationFn: () => post<{ bounds: Span | null; why_not: string | null }>("/episode/idle", shown),
    onSuccess: ({ bounds }) => bounds && propose(bounds),
  });
  const undo = useWrite<Shown>("/episode/trim");
  const [canTrim, isPart] = [Boolean(span?.edges.length), episode.id.includes(".cut")];
  if (episode.status !== "kept") return null;
  return (
    <>
      <div className="row">
        {!isPart && canTrim && !episode.trimmed_from && (
          <Button compact icon={Scissors} busy={idle.isPending} onClick={() => idle.mutate()}>
            Find idle ends
          </Button>
        )}
        {canTrim && (marks.start_s ?? marks.end_s) !== undefined && (
          <Button compact icon={Scissors} onClick={() => propose(marks)}>
            Trim to the marks
          </Button>
        )}
        {episode.trimmed_from && (
          <Button
            compact
            icon={Undo2}
            busy={undo.isPending}
            onClick={() => undo.mutate(shown, { onSuccess: () => toast("Took the trim back.") })}
          >
            Take the trim back
          </Button>
        )}
        {canTrim && <span className="muted small">or drag an edge on the timeline</span>}
      </div>
      {isPart && (
        <p className="muted small">
          This is what a privacy cut left of an episode. An edge that the cut made cannot be dragged.
        </p>
      )}
      {!episode.trimmed_from && idle.data?.why_not && <Notice tone="neutral">{idle.data.why_not}</Notice>}
      <ErrorNotice error={idle.error ?? undo.error} />
    </>
  );
}
