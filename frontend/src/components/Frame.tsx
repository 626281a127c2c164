import { EyeOff } from "lucide-react";
import { useState } from "react";
import { plainText } from "../lib/advice";
import { frameUrl } from "../lib/links";
import styles from "./Frame.module.css";

type Props = Parameters<typeof frameUrl>[0] & { alt: string };

/** One redacted frame. Where the server will not show it, it says so, with the server's reason as its tooltip. */
export function Frame({ alt, ...frame }: Props) {
  const url = frameUrl(frame);
  const [refusal, setRefusal] = useState<{ url: string; why?: string }>();
  const askWhy = async () => {
    setRefusal({ url });
    const answer = await fetch(url)
      .then((response) => response.json())
      .catch(() => undefined);
    setRefusal({ url, why: answer?.error && plainText(answer.error) });
  };
  if (refusal?.url === url) return <NoPicture why={refusal.why} />;
  return <img className={styles.frame} src={url} alt={alt} loading="lazy" draggable={false} onError={askWhy} />;
}

export function NoPicture({ text = "No picture", why }: { text?: string; why?: string }) {
  return (
    <div className={`${styles.frame} ${styles.none}`} title={why}>
      <EyeOff /> {text}
    </div>
  );
}
