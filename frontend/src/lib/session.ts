import { createContext, useContext } from "react";

export type Session = {
  user: string;
  can_rename: boolean;
  role: string;
  is_deployed: boolean;
  dagster_url: string | null;
};

export const SessionContext = createContext<Session | null>(null);

export const useSession = () => useContext(SessionContext) as Session;
