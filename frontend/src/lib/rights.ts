/** Each right, with what it allows. */
export const RIGHTS = {
  record: "It may be recorded.",
  annotate: "It may be labelled and graded.",
  vendor_access: "Outside annotators may see it.",
  deliver: "It may be sent to a buyer or a team.",
  commercial_train: "Commercial models may train on it.",
  retain: "It may be kept.",
  publish: "It may be made public.",
};

export type Right = keyof typeof RIGHTS;

export const ALL_RIGHTS = Object.keys(RIGHTS) as Right[];
