"""Small chat templates, one for each kind of tool-call format."""

NAME, ARGUMENTS = "{{ call.function.name }}", "{{ call.function.arguments | tojson }}"
LISTING = "{% if tools %}<|im_start|>tools\n{{ tools | tojson }}<|im_end|>{% endif %}"


def each_argument(text: str) -> str:
    return "{% for key, value in call.function.arguments.items() %}" + text + "{% endfor %}"


def template(
    call: str,
    *,
    between: str = "",
    around: tuple[str, str] = ("", ""),
    content: str = "{{ message.content }}",
    listing: str = LISTING,
    opening: str = "",
    header: str = "<|im_start|>{{ role }}\n",
    end: str = "<|im_end|>",
) -> str:
    """`call` writes one call, and `opening` is what the generation prompt adds to the header."""
    source = (
        listing
        + "{% for message in messages %}{% set role = message.role %}"
        + header
        + ("{% if role == 'assistant' %}" + content)
        + ("{% if message.tool_calls %}" + around[0] + "{% for call in message.tool_calls %}")
        + ("{% if not loop.first %}" + between + "{% endif %}" + call + "{% endfor %}")
        + (around[1] + "{% endif %}{% else %}{{ message.content }}{% endif %}" + end)
        + "{% endfor %}{% if add_generation_prompt %}{% set role = 'assistant' %}"
        + (header + opening + "{% endif %}")
    )
    return source.replace("\n", "{{ '\\n' }}")  # Jinja would trim some.


def only_without_calls(text: str) -> str:
    return "{% if not message.tool_calls %}" + text + "{% endif %}"


JSON_CALL = '{"name": "' + NAME + '", "arguments": ' + ARGUMENTS + "}"
THINKING = "<think>\n{{ message.reasoning_content }}\n</think>\n\n{{ message.content }}"
AS_JSON = "{{ value if value is string else value | tojson }}"
AS_PYTHON = "{{ value | tojson if value is iterable and value is not string else value }}"
OWN_QUOTES = """{%- macro write(value) -%}
    {%- if value is string -%} <'>{{ value }}<'>
    {%- elif value is mapping -%}
        { {%- for key, part in value | dictsort -%}
            {{ key }}:{{ write(part) }}{{ ',' if not loop.last }}
        {%- endfor -%} }
    {%- elif value is iterable -%}
        [{% for part in value %}{{ write(part) }}{{ ',' if not loop.last }}{% endfor %}]
    {%- else -%} {{ value | tojson }}
    {%- endif -%}
{%- endmacro -%}"""

TEMPLATES = {
    "json_in_tags": template(f"<tool_call>\n{JSON_CALL}\n</tool_call>", between="\n"),
    "bare_json": template(
        "{% if not loop.first %}{{ raise_exception('one call') }}{% endif %}" + JSON_CALL,
        content=only_without_calls("{{ message.content }}"),
    ),
    "list_with_ids": template(
        JSON_CALL[:-1] + ', "id": "{{ call.id }}"}', between=", ", around=("[CALLS][", "]")
    ),
    "names_as_keys": template(
        "{{ {call.function.name: call.function.arguments} | tojson(separators=(',', ':')) }}",
        between=",",
        around=("<|calls|>[", "]<|/calls|>"),
    ),
    "numbered": template(f"<|call_begin|>fn.{NAME}:{{{{ loop.index0 }}}}<|args|>{ARGUMENTS}"),
    "wrapped_content": template(
        f"{NAME}\n```\n{{{{ call.function.arguments | tojson(indent=2) }}}}\n```",
        between="\n",
        around=("<|act|>", "<|/act|>"),
        content=only_without_calls("<|say|>{{ message.content }}<|/say|>"),
    ),
    "parameter_tags": template(
        f"<tool_call>\n<function={NAME}>\n"
        + each_argument("<parameter={{ key }}>\n" + AS_PYTHON + "\n</parameter>\n")
        + "</function>\n</tool_call>",
        between="\n",
        content=THINKING,
        opening="<think>\n",
    ),
    "key_and_value_tags": template(
        f"<tool_call>{NAME}"
        + each_argument("<key>{{ key }}</key><value>" + AS_JSON + "</value>")
        + "</tool_call>"
    ),
    "typed_tags": template(
        f'<invoke name="{NAME}">'
        + each_argument(
            '<arg name="{{ key }}" text="{{ value is string | tojson }}">' + AS_JSON + "</arg>"
        )
        + "</invoke>",
        around=("\n<calls>", "</calls>"),
    ),
    "own_quotes": OWN_QUOTES
    + template(f"<|use>{NAME}{{{{ write(call.function.arguments) }}}}<use|>", around=("", "\n")),
    "channels": template(
        "{% if loop.first %} to=functions."
        + f"{NAME}<|channel|>commentary json<|message|>{ARGUMENTS}<|call|>{{% endif %}}",
        content=only_without_calls("<|channel|>final<|message|>{{ message.content }}<|return|>"),
        listing="{% if tools %}{{ tools | tojson }}{% endif %}",
        header="<|start|>{{ role }}{% if role != 'assistant' %}<|message|>{% endif %}",
        end="{% if role != 'assistant' %}<|end|>{% endif %}",
    ),
    "unlisted_tools": template(f"<run={NAME}>{ARGUMENTS}</run>", listing=""),
}

NO_TOOLS = template("", listing="")

UNREADABLE = {
    "python_literals": template(f"<call>{NAME}({{{{ call.function.arguments }}}})</call>"),
    "name_last": template(f'<call>{{"arguments": {ARGUMENTS}, "name": "{NAME}"}}</call>'),
    "python_lists": template(
        f"<call={NAME}>" + each_argument("<arg={{ key }}>{{ value }}</arg>") + "</call>"
    ),
    "no_marker": template(f"{NAME} {ARGUMENTS}"),
    "strings_with_escapes": template(
        f"<call={NAME}>" + each_argument("<arg={{ key }}>{{ value | tojson }}</arg>") + "</call>"
    ),
}
