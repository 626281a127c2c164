import { useEffect, useLayoutEffect, useState } from "react";
import { PlayerController } from "./controller";
import type { Details } from "./types";

/** Returns the controller of one item's player. Give the component a `key`, so that another item gets another. */
export function usePlayer(details: Details): PlayerController {
  const [player] = useState(() => new PlayerController(details));
  useLayoutEffect(() => player.show(details), [player, details]);
  useEffect(() => {
    // What plays in a hidden tab has not been watched.
    const pauseIfHidden = () => document.hidden && player.pause();
    document.addEventListener("visibilitychange", pauseIfHidden);
    return () => {
      document.removeEventListener("visibilitychange", pauseIfHidden);
      player.pause();
    };
  }, [player]);
  return player;
}
