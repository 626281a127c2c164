/** A sentence from the server, with what is in backticks set as code. People's own text is never passed here alone. */
export function Message({ text }: { text: string }) {
  return (
    <span className="message">
      {text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part))}
    </span>
  );
}
