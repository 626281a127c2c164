import { UserRound } from "lucide-react";
import { useState } from "react";
import { Button } from "../components/Button";
import { Dialog } from "../components/Dialog";
import { Field } from "../components/Field";
import { queryClient, refreshAll } from "../lib/api";
import { useSession } from "../lib/session";

export const chosenName = {
  get: () => localStorage.getItem("name") ?? "",
  set: (name: string) => localStorage.setItem("name", name),
};

/** The name that goes on every decision made on this page. */
export function UserName() {
  const { user, can_rename } = useSession();
  const [typed, setTyped] = useState<string | null>(null);
  const rename = async () => {
    chosenName.set(typed?.trim() ?? "");
    await queryClient.refetchQueries({ queryKey: ["/session"] });
    setTyped(null);
    await refreshAll();
  };
  return (
    <>
      <Button icon={UserRound} title="Your decisions are recorded in this name" onClick={() => setTyped(user)}>
        {user}
      </Button>
      {typed !== null && (
        <Dialog
          title="Your name"
          onClose={() => setTyped(null)}
          confirm={can_rename ? "Use this name" : undefined}
          onConfirm={rename}
          disabled={!can_rename || !typed.trim()}
        >
          <Field
            label="Name"
            hint={
              can_rename
                ? "It goes on every decision that you make from now on."
                : "It was set when you signed in, or when the server was started."
            }
          >
            <input
              value={typed}
              maxLength={100}
              readOnly={!can_rename}
              onChange={(event) => setTyped(event.target.value)}
            />
          </Field>
        </Dialog>
      )}
    </>
  );
}
