import { Copy } from "lucide-react";
import { Button } from "../../components/Button";
import { toast } from "../../lib/toasts";
import styles from "./Version.module.css";

/** Text to take elsewhere, with a button that copies it. */
export function Snippet({ text, what }: { text: string; what: string }) {
  const copy = () =>
    navigator.clipboard.writeText(text).then(
      () => toast(`Copied ${what}.`),
      () => toast("The browser did not allow that. Select the text to copy it."),
    );
  return (
    <div className={styles.snippet}>
      <pre>{text}</pre>
      <Button compact variant="quiet" icon={Copy} label={`Copy ${what}`} onClick={copy} />
    </div>
  );
}
