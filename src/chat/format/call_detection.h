// Reads the syntax of tool calls off a template's rendering of probe calls.
#pragma once

#include "chat/format/template_probe.h"

namespace tokendraw::chat {

// Whether the template renders a call at all.
bool renders_calls(const TemplateProbe& probe);

// Fills in all of `format` that bears on calls and content, given its reasoning. If the template's
// calls do not parse back as they were given, it sets the `problem`.
void detect_calls(const TemplateProbe& probe, AnswerFormat& format);

}  // namespace tokendraw::chat
