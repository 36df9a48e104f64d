const MESSAGES = {
  browser: "This browser is too old for the scanner.",
  download: "The scanner could not be downloaded. Check the connection, and try again.",
  index: "The catalogue is damaged, and cannot be searched.",
  picture: "This picture cannot be read.",
  option: "The scanner was given a wrong option.",
  closed: "The scanner has been closed.",
  failed: "The scanner has stopped working.",
};

/** Every call rejects with this error. `message` is for people, `code` for programs, and `cause` for the log. */
export class ScannerError extends Error {
  name = "ScannerError";

  constructor(code, cause) {
    super(MESSAGES[code], { cause });
    this.code = code;
  }
}
