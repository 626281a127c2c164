import { Link } from "wouter";
import { partsOf } from "../lib/advice";

/** A sentence from the server, with code set as code, and a link in place of each command that the app stands for. */
export function Message({ text }: { text: string }) {
  return (
    <span className="message">
      {partsOf(text).map(({ text, to, isCode }, index) =>
        to ? (
          <Link key={index} href={to}>
            {text}
          </Link>
        ) : isCode ? (
          <code key={index}>{text}</code>
        ) : (
          text
        ),
      )}
    </span>
  );
}
