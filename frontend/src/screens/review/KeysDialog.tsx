import { Dialog } from "../../components/Dialog";
import styles from "./Review.module.css";

const KEYS: Record<string, [keys: string, meaning: string][]> = {
  Anywhere: [
    ["j k", "Next and previous item"],
    ["↑ ↓", "Row"],
    ["Space", "Play"],
    ["← →", "A frame, or with Shift a second"],
    ["[ ]", "Mark a start and an end"],
    ["Esc", "Clear the marks and the box"],
    ["n", "Write a note"],
    ["z", "Undo the last decision"],
    ["o", "Take the selected decision back"],
  ],
  Labels: [
    ["y", "Accept, with any marks as its bounds"],
    ["e", "Edit its words or times"],
    ["x", "Reject"],
    ["a", "Accept the other proposed steps"],
    ["s f i", "Success, failure, interrupted"],
    ["l b", "A new label or episode"],
    ["p", "Propose steps"],
  ],
  Grade: [
    ["1 2 3 4", "Good, minor, bad, unsure"],
    ["a", "The rest are good"],
    ["Enter", "Save, and move on"],
  ],
  Held: [["y r x", "Let it pass, record again, reject"]],
  Privacy: [
    ["y x", "Pass what was played, or fail"],
    ["h d", "Hide a box, or say that it is not private"],
    ["c m u", "Cut, mute, not speech"],
    ["w", "Waive a check that did not run"],
  ],
};

export function KeysDialog({ onClose }: { onClose: () => void }) {
  return (
    <Dialog title="Keys" wide onClose={onClose}>
      <div className={styles.keys}>
        {Object.entries(KEYS).map(([title, keys]) => (
          <section key={title}>
            <h3>{title}</h3>
            <dl>
              {keys.map(([pressed, meaning]) => (
                <div key={pressed}>
                  <dt>
                    {pressed.split(" ").map((key) => (
                      <kbd key={key}>{key}</kbd>
                    ))}
                  </dt>
                  <dd>{meaning}</dd>
                </div>
              ))}
            </dl>
          </section>
        ))}
      </div>
    </Dialog>
  );
}
