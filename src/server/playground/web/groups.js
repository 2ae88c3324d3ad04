// The table of settings. A value is always a string, and an empty one is unset, which differs from
// a neutral value. A row's `type` is "number" if it has none.
//
//   slider   [least, most, step, place when unset]; the box beside it takes any value
//   when     whether it applies, given all the values
//   into     where it goes in a job: "params" if not given, or null if job.js reads it by name
//   field    the name by which the server blames it, if not its own
//   shared   both sides of a comparison have one value

const chats = (values) => values.mode === "chat";
const searches = (values) => values.use_beam_search !== "";
const uses = (name) => (values) => values[name] !== "";
const named = (...names) =>
  Object.fromEntries([["", "unset"], ...names.map((name) => [`"${name}"`, name])]);

const definition = (kind, label, value) => ({
  name: kind,
  label,
  type: kind === "json" ? "json" : "text",
  value,
  when: (values) => values.guide === kind,
  into: null,
  field: "response_format",
});

const SCHEMA = `{"type": "object",
 "properties": {
  "name": {"type": "string"},
  "year": {"type": "integer"}},
 "required": ["name", "year"]}`;

const TOOLS = `[{"type": "function",
 "function": {
  "name": "get_weather",
  "description": "Weather now",
  "parameters": {
   "type": "object",
   "properties": {
    "city": {"type": "string"}},
   "required": ["city"]}}}]`;

const GUIDES = {
  "": "Free text",
  json_object: "Any JSON object",
  json: "JSON schema",
  regex: "Regular expression",
  grammar: "EBNF grammar",
};

export const GROUPS = {
  Sampling: [
    {
      name: "temperature",
      slider: [0, 2, 0.05, 1],
      value: "0.8",
      help: "Higher is more varied; 0 always takes the likeliest token",
    },
    {
      name: "top_p",
      slider: [0, 1, 0.01, 1],
      value: "0.9",
      help: "Keeps the likeliest tokens, up to this much probability",
    },
    { name: "top_k", slider: [0, 100, 1, 0], help: "Keeps this many of the likeliest tokens" },
    {
      name: "min_p",
      slider: [0, 1, 0.01, 0],
      help: "Keeps tokens with this share of the best one's probability",
    },
    { name: "max_tokens", value: "256", help: "The most tokens in an answer" },
    { name: "n", help: "How many answers to draw" },
    {
      name: "seed",
      hint: "fresh",
      shared: true,
      help: "The same seed and settings give the same answer",
    },
  ],
  "Other filters": [
    {
      name: "top_n_sigma",
      slider: [0, 4, 0.1, 0],
      help: "Keeps logits within this many standard deviations of the best",
    },
    {
      name: "typical_p",
      slider: [0.01, 1, 0.01, 1],
      help: "Keeps the tokens whose surprisal is nearest the entropy, up to this much probability",
    },
    {
      name: "xtc_probability",
      slider: [0, 1, 0.05, 0],
      help: "The chance that a draw drops all top choices but the least likely",
    },
    {
      name: "xtc_threshold",
      slider: [0, 0.5, 0.01, 0.1],
      help: "The probability that makes a token a top choice",
    },
  ],
  Repetition: [
    {
      name: "repetition_penalty",
      slider: [0.5, 2, 0.05, 1],
      help: "Scales down the logits of tokens already seen",
    },
    { name: "presence_penalty", slider: [-2, 2, 0.1, 0], help: "Lowers each token already seen" },
    {
      name: "frequency_penalty",
      slider: [-2, 2, 0.1, 0],
      help: "Lowers a token for each time that it was seen",
    },
    { name: "repeat_last_n", help: "How many last tokens those three penalties see" },
    {
      name: "dry_multiplier",
      slider: [0, 3, 0.1, 0],
      help: "DRY lowers a token that would extend a repeat",
    },
    {
      name: "dry_base",
      slider: [1, 4, 0.05, 1.75],
      when: uses("dry_multiplier"),
      help: "Multiplies DRY's penalty for each further token of the repeat",
    },
    {
      name: "dry_allowed_length",
      when: uses("dry_multiplier"),
      help: "The shortest repeat that DRY minds",
    },
    {
      name: "dry_penalty_last_n",
      when: uses("dry_multiplier"),
      help: "How many last tokens DRY sees",
    },
    { name: "no_repeat_ngram_size", help: "No run of this many tokens may come twice" },
  ],
  "System prompt": [
    {
      name: "system",
      label: "Comes before the first message",
      type: "text",
      hint: "The model's default",
      when: chats,
      into: null,
    },
  ],
  "Tools and reasoning": [
    {
      name: "tools",
      label: "tools, as JSON",
      type: "json",
      example: TOOLS,
      when: chats,
      into: "chat",
    },
    {
      name: "tool_choice",
      type: "choice",
      options: named("auto", "required", "none"),
      when: (values) => chats(values) && uses("tools")(values),
      into: "chat",
    },
    {
      name: "reasoning_effort",
      type: "choice",
      options: named("none", "low", "medium", "high"),
      when: chats,
      into: "chat",
    },
    {
      name: "thinking_token_budget",
      when: chats,
      help: "Closes the reasoning once it has this many tokens",
    },
  ],
  "Guided decoding": [
    { name: "guide", label: "Constraint", type: "word", options: GUIDES, into: null },
    definition("json", "Schema", SCHEMA),
    definition("regex", "Pattern", "(Yes|No), because [a-z ]{10,60}\\."),
    definition("grammar", "Rules", 'root ::= item (", " item){2}\nitem ::= [a-z]+'),
  ],
  "Beam search": [
    { name: "use_beam_search", type: "switch" },
    {
      name: "best_of",
      label: "best_of (width)",
      slider: [1, 16, 1, 1],
      value: "4",
      when: searches,
    },
    {
      name: "length_penalty",
      slider: [-2, 2, 0.1, 0],
      when: searches,
      help: "Higher favours longer answers",
    },
    {
      name: "early_stopping",
      type: "choice",
      options: { "": "unset", true: "true", false: "false", '"never"': "never" },
      when: searches,
    },
  ],
  More: [
    {
      name: "logprobs_mode",
      type: "choice",
      options: named("raw", "processed"),
      help: "Colours by the model's own probabilities, or by those after temperature and filters",
    },
    {
      name: "token_healing",
      type: "switch",
      when: (values) => !chats(values),
      help: "Lets the answer finish the prompt's last token",
    },
    { name: "stop", label: "stop, one on each line", type: "lines" },
    { name: "prediction", label: "prediction, a draft of the answer", type: "text", into: null },
    {
      name: "extra",
      label: "Other fields, as JSON",
      type: "json",
      hint: '{"min_tokens": 8}',
      into: null,
    },
  ],
};

export const ROWS = Object.values(GROUPS).flat();

export const applies = (row, values) => row.when?.(values) ?? true;
