import { useState } from "react";
import { useSearchParams } from "wouter";
import { Button } from "../../../components/Button";
import { Field } from "../../../components/Field";
import { useSession } from "../../../lib/session";
import styles from "./Add.module.css";
import { change } from "./draft";

let lastTyped = ""; // so that a mistyped address can be corrected

export function AddressForm({ sources }: { sources: string[] }) {
  const { is_deployed } = useSession();
  const [address, setAddress] = useState(useSearchParams()[0].get("address") ?? lastTyped);
  const [episodes, setEpisodes] = useState("");
  const hint = is_deployed
    ? `A public dataset on the Hugging Face Hub${sources.length ? `, or anything under ${sources.join(", ")}` : ""}`
    : "A dataset on the Hugging Face Hub, s3://bucket/prefix, or the path of a folder on the server's machine";
  return (
    <form
      className={`card ${styles.address}`}
      onSubmit={(event) => {
        event.preventDefault();
        lastTyped = address;
        change({ address: address.trim(), episodes: episodes.trim() });
      }}
    >
      <Field label="Or give an address" hint={hint}>
        <input
          value={address}
          placeholder="hf://datasets/OWNER/NAME"
          spellCheck={false}
          onChange={({ target }) => setAddress(target.value)}
        />
      </Field>
      <Field label="Episodes" hint="0:20 is the first twenty">
        <input value={episodes} placeholder="All" onChange={({ target }) => setEpisodes(target.value)} />
      </Field>
      <Button type="submit" disabled={!address.trim()}>
        Look inside
      </Button>
    </form>
  );
}
