import { Link } from "wouter";
import { Button } from "../../../components/Button";
import { withQuery } from "../../../lib/api";
import { reviewLink } from "../../../lib/links";
import { RunNow } from "../RunNow";
import { type Item, type Step, TITLES } from "./types";

type Props = { steps: Step[]; item: Item; isPrimary: boolean; onBegin: (step: Step) => void };

/** A button for each next step. The first is the likeliest. */
export function StepButtons({ steps, item, isPrimary, onBegin }: Props) {
  const links: Partial<Record<Step, string>> = {
    upload: withQuery("/intake", { replaces: item.capture }),
    add: "/intake",
    review: reviewLink(item.capture),
  };
  return steps.map((step, index) => {
    const [href, leads] = [
      links[step],
      isPrimary && !index && !["pass", "reject", "waive", "reopen", "detach", "program"].includes(step),
    ];
    return step === "run" ? (
      <RunNow key={step} compact isPrimary={leads} />
    ) : href ? (
      <Link key={step} href={href} className={`button compact ${leads ? "primary" : ""}`}>
        {TITLES[step]}
      </Link>
    ) : (
      <Button key={step} compact variant={leads ? "primary" : undefined} onClick={() => onBegin(step)}>
        {TITLES[step]}
      </Button>
    );
  });
}
