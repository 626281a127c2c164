/** A progress bar. With no share, it shows only that work goes on. */
export function Meter({ share, label }: { share: number | null; label: string }) {
  const percent = share === null ? undefined : Math.round(share * 100);
  return (
    <div
      className={`meter ${share === null ? "unknown" : ""}`}
      role="progressbar"
      aria-label={label}
      aria-valuenow={percent}
    >
      <div style={share === null ? undefined : { width: `${percent}%` }} />
    </div>
  );
}
