#include "llama/import/pickle.h"

#include <map>
#include <string>

#include "llama/import/byte_reader.h"

namespace tokendraw::llama {
namespace {

// The stack machine of Python's pickletools, protocol 2. No opcode copies an object, so memory
// grows only with the length of the input.
class Unpickler {
 public:
  Unpickler(std::string_view bytes, std::deque<Pickled>& objects)
      : input_(bytes), objects_(objects) {}

  const Pickled* run() {
    for (std::uint64_t opcode = input_.number(1); opcode != '.'; opcode = input_.number(1)) {
      step(opcode);
    }
    return top();
  }

 private:
  using Kind = Pickled::Kind;
  using Items = std::vector<const Pickled*>;

  void step(std::uint64_t opcode) {
    switch (opcode) {
      case 0x80:  // PROTO
        input_.take(1);
        return;
      case '(':  // MARK
        return marks_.push_back(stack_.size());
      case 'N':   // NONE
      case 0x89:  // NEWFALSE
        return push_integer(0);
      case 0x88:  // NEWTRUE
        return push_integer(1);
      case 'K':  // BININT1
        return push_integer(input_.number(1));
      case 'M':  // BININT2
        return push_integer(input_.number(2));
      case 'J':  // BININT
        return push_signed(4);
      case 0x8A:  // LONG1
        return push_signed(input_.number(1));
      case 'X':  // BINUNICODE
        return push({.kind = Kind::text, .text = input_.take(input_.number(4))});
      case 'c':  // GLOBAL
        return push_name();
      case ')':  // EMPTY_TUPLE
        return push({.kind = Kind::tuple});
      case 0x85:  // TUPLE1 to TUPLE3
      case 0x86:
      case 0x87:
        return push({.kind = Kind::tuple, .items = pop(opcode - 0x84)});
      case 't':  // TUPLE
        return push({.kind = Kind::tuple, .items = pop_to_mark()});
      case '}':  // EMPTY_DICT
        return push({.kind = Kind::dict});
      case 's':  // SETITEM
        return set_items(pop(2));
      case 'u':  // SETITEMS
        return set_items(pop_to_mark());
      case 'R':  // REDUCE
        return push_call(pop(2));
      case 'b':  // BUILD gives an object its attributes, such as a state_dict's _metadata.
        pop(1);
        return;
      case 'Q':  // BINPERSID
        return push({.kind = Kind::reference, .items = pop(1)});
      case 'q':  // BINPUT and LONG_BINPUT
      case 'r':
        memo_[input_.number(opcode == 'q' ? 1 : 4)] = top();
        return;
      case 'h':  // BINGET and LONG_BINGET
      case 'j':
        return push_remembered(input_.number(opcode == 'h' ? 1 : 4));
      default:
        throw std::runtime_error("its pickle has the opcode " + std::to_string(opcode) +
                                 ", which no dictionary of tensors needs");
    }
  }

  static void expect(bool condition) {
    if (!condition) throw std::runtime_error("its pickle is malformed");
  }

  Pickled* top() const {
    expect(!stack_.empty());
    return stack_.back();
  }

  Items pop(std::size_t count) {
    expect(count <= stack_.size());
    Items items(stack_.end() - static_cast<std::ptrdiff_t>(count), stack_.end());
    stack_.resize(stack_.size() - count);
    return items;
  }

  Items pop_to_mark() {
    expect(!marks_.empty() && marks_.back() <= stack_.size());
    const std::size_t count = stack_.size() - marks_.back();
    marks_.pop_back();
    return pop(count);
  }

  void push(Pickled object) { stack_.push_back(&objects_.emplace_back(std::move(object))); }

  void push_integer(std::uint64_t value) { push({.integer = static_cast<std::int64_t>(value)}); }

  void push_signed(std::size_t size) {
    expect(size >= 1 && size <= 8);
    const std::uint64_t sign = std::uint64_t{1} << (8 * size - 1);
    push_integer((input_.number(size) ^ sign) - sign);
  }

  void push_name() {
    const std::string_view rest = input_.rest();
    const std::size_t end = rest.find('\n', rest.find('\n') + 1);
    expect(end != rest.npos);
    push({.kind = Kind::name, .text = input_.take(end + 1)});
  }

  void push_call(Items items) {
    expect(items[0]->kind == Kind::name && items[1]->kind == Kind::tuple);
    if (items[0]->text == "collections\nOrderedDict\n") return push({.kind = Kind::dict});
    push({.kind = Kind::call, .items = std::move(items)});
  }

  void push_remembered(std::uint64_t key) {
    expect(memo_.contains(key));
    stack_.push_back(memo_[key]);
  }

  void set_items(const Items& items) {
    Pickled& dict = *top();
    expect(dict.kind == Kind::dict && items.size() % 2 == 0);
    dict.items.insert(dict.items.end(), items.begin(), items.end());
  }

  ByteReader input_;
  std::deque<Pickled>& objects_;
  std::vector<Pickled*> stack_;
  std::vector<std::size_t> marks_;
  std::map<std::uint64_t, Pickled*> memo_;
};

}  // namespace

Pickle::Pickle(std::string_view bytes) : root_(Unpickler(bytes, objects_).run()) {}

}  // namespace tokendraw::llama
