import { Hand, ScanFace, SquareDashed } from "lucide-react";
import { Button } from "../components/Button";
import { type Overlays, switches } from "./overlays";
import type { Details } from "./types";

/** A switch for each overlay that the take has. */
export function OverlaySwitches({ details, overlays }: { details: Details; overlays?: Overlays }) {
  const isOn = switches.useValue();
  const all = [
    {
      name: "hands",
      text: "Hands",
      icon: Hand,
      has: overlays?.hands.length,
      title: `Hands, ${overlays?.hands.join(", or else ")}`,
    },
    {
      name: "shapes",
      text: "Shapes",
      icon: SquareDashed,
      has: details.labels.some(({ shapes }) => shapes.length),
      title: "Boxes and other shapes of labels",
    },
    {
      name: "redaction",
      text: "Redaction",
      icon: ScanFace,
      has: overlays?.has_masks,
      title: "Outlines of what is hidden. It stays hidden without them",
    },
  ] as const;
  return all
    .filter(({ has }) => has)
    .map(({ name, text, icon, title }) => (
      <Button
        key={name}
        compact
        variant="quiet"
        icon={icon}
        title={title}
        aria-pressed={isOn[name]}
        onClick={() => switches.set({ ...isOn, [name]: !isOn[name] })}
      >
        {text}
      </Button>
    ));
}
