"""Files for `generate --input`, and a model from whose results their prompts can be read back."""

import csv
import io
import json

from command_line import scripted, strict_json

EOS = 256


def byte_model(says=None, **model):
    """Its ids are bytes. It `says` a text after a prompt of one byte."""
    if says is not None:
        model["script"] = [*says.encode(), EOS]
    return scripted(pieces=[*range(256), "</s>"], eos=[EOS], **model)


def jsonl(*lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


def as_csv(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def read_table(path, **dialect):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file, strict=True, **dialect))


def prompts_of(results):
    return [bytes(result["prompt_token_ids"]).decode() for result in results]


class Batch:
    """Runs a file of that content and name, or stdin for "-". Returns the results and stderr."""

    def __init__(self, program, folder, model):
        self.program, self.folder, self.model = program, folder, model

    def __call__(self, content, *flags, name="in.jsonl", model=None, status=0):
        data = content if isinstance(content, bytes) else content.encode()
        if name != "-":
            (self.folder / name).write_bytes(data)
        command = ["generate", model or self.model, "--input", name, "--max-tokens", 2, *flags]
        stdin = data if name == "-" else b""
        out, err = self.program.run(*command, stdin=stdin, cwd=self.folder, status=status)
        return [strict_json(line) for line in out.split("\n")[:-1]], err
