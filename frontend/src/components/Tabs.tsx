import type { ReactNode } from "react";

type Props<Name extends string> = {
  label: string;
  tabs: [Name, ReactNode][];
  selected: Name;
  onSelect: (name: Name) => void;
};

export function Tabs<Name extends string>({ label, tabs, selected, onSelect }: Props<Name>) {
  return (
    <div className="tabs" role="tablist" aria-label={label}>
      {tabs.map(([name, title]) => (
        <button key={name} type="button" role="tab" aria-selected={name === selected} onClick={() => onSelect(name)}>
          {title}
        </button>
      ))}
    </div>
  );
}
