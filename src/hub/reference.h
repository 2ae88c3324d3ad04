// A model on the hub, as people name it:
//
//   [hf.co/]OWNER/MODEL[@REVISION][:SELECTOR]
//   https://huggingface.co/OWNER/MODEL[/tree|blob|resolve/REVISION[/SELECTOR]]
//   hf://OWNER/MODEL[@REVISION][/SELECTOR]
#pragma once

#include <string>

namespace tokendraw::hub {

struct Reference {
  std::string repository;  // Repository checks it.
  std::string revision;    // A branch, a tag or a commit.
  std::string selector;    // A file, a folder or a tag such as Q4_K_M. It may be empty.
};

// Whether it begins with a scheme, or with one of the hub's hosts.
bool is_url(const std::string& name);

// `revision` may be empty. Throws std::runtime_error for another site's URL, or if the name holds a
// different revision.
Reference parse_reference(const std::string& name, const std::string& revision);

}  // namespace tokendraw::hub
