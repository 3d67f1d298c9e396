//===- CodeObject.cpp - Reads an AMDGPU code object -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "rocq/CodeObject/CodeObject.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/ADT/StringMap.h"
#include "llvm/BinaryFormat/MsgPackDocument.h"
#include "llvm/Object/ELF.h"
#include "llvm/Support/MemoryBuffer.h"

using namespace llvm;
using namespace rocq;

using ElfFile = object::ELF64LEFile;

static constexpr size_t maxFileBytes = 1 << 30;
static constexpr uint32_t maxArgumentBytes = 1 << 20;
/// Each takes about a hundred bytes once it is parsed.
static constexpr size_t maxMetadataValues = 4 << 20;

struct CodeObject::Contents {
  std::unique_ptr<MemoryBuffer> file;
  std::string chip;
  std::vector<KernelInfo> kernels;
  std::vector<Segment> segments;
  std::vector<Relocation> relocations;
  StringMap<StringRef> sections;
  StringMap<uint64_t> symbols;
  std::vector<uint64_t> symbolValues;
  size_t bytesRead = 0, metadataValues = 0;

  Error parse();
  Error countBytes(size_t count);
  Error checkMessagePack(StringRef blob);
  Error readSegments(const ElfFile &elf);
  Error readSections(const ElfFile &elf);
  Error readSymbols(const ElfFile &elf, const ElfFile::Elf_Shdr &table);
  Error readRelocations(const ElfFile &elf, const ElfFile::Elf_Shdr &table);
  Error readNotes(const ElfFile &elf, const ElfFile::Elf_Shdr &section);
  Error readMetadata(StringRef blob);
};

namespace {

/// A metadata map whose absent or mistyped fields read as empty.
class Fields {
public:
  explicit Fields(msgpack::DocNode node) : node(node) {}

  StringRef string(StringRef key) {
    msgpack::DocNode value = get(key);
    return is(value, msgpack::Type::String) ? value.getString() : "";
  }

  bool flag(StringRef key) {
    msgpack::DocNode value = get(key);
    return is(value, msgpack::Type::Boolean) && value.getBool();
  }

  uint32_t number(StringRef key) { return toNumber(get(key)); }

  std::vector<msgpack::DocNode> list(StringRef key) {
    msgpack::DocNode value = get(key);
    if (!is(value, msgpack::Type::Array))
      return {};
    return {value.getArray().begin(), value.getArray().end()};
  }

  static uint32_t toNumber(msgpack::DocNode value) {
    if (!is(value, msgpack::Type::UInt))
      return 0;
    return std::min<uint64_t>(value.getUInt(), UINT32_MAX);
  }

private:
  static bool is(msgpack::DocNode value, msgpack::Type type) {
    return !value.isEmpty() && value.getKind() == type;
  }

  msgpack::DocNode get(StringRef key) {
    if (!is(node, msgpack::Type::Map))
      return {};
    auto entry = node.getMap().find(key);
    return entry == node.getMap().end() ? msgpack::DocNode() : entry->second;
  }

  msgpack::DocNode node;
};

} // namespace

static Expected<KernelInfo> readKernel(Fields fields) {
  KernelInfo kernel;
  kernel.name = fields.string(".name");
  kernel.vgprs = fields.number(".vgpr_count");
  kernel.agprs = fields.number(".agpr_count");
  kernel.sgprs = fields.number(".sgpr_count");
  kernel.vgprSpills = fields.number(".vgpr_spill_count");
  kernel.sgprSpills = fields.number(".sgpr_spill_count");
  kernel.ldsBytes = fields.number(".group_segment_fixed_size");
  kernel.scratchBytes = fields.number(".private_segment_fixed_size");
  kernel.usesDynamicStack = fields.flag(".uses_dynamic_stack");
  kernel.waveSize = fields.number(".wavefront_size");
  kernel.maxWorkgroupSize = fields.number(".max_flat_workgroup_size");
  kernel.argumentBytes = fields.number(".kernarg_segment_size");
  if (kernel.argumentBytes > maxArgumentBytes)
    return createStringError("the arguments of kernel '" + kernel.name +
                             "' take more than " + Twine(maxArgumentBytes) +
                             " bytes");
  if (auto size = fields.list(".reqd_workgroup_size"); size.size() == 3)
    kernel.requiredWorkgroupSize = {Fields::toNumber(size[0]),
                                    Fields::toNumber(size[1]),
                                    Fields::toNumber(size[2])};
  for (msgpack::DocNode node : fields.list(".args")) {
    Fields entry(node);
    KernelArgument argument{entry.string(".name").str(),
                            entry.string(".value_kind").str(),
                            entry.number(".offset"), entry.number(".size")};
    if (uint64_t(argument.offset) + argument.size > kernel.argumentBytes)
      return createStringError("an argument of kernel '" + kernel.name +
                               "' lies outside its argument segment");
    if (argument.isPointer() && argument.size != 8)
      return createStringError("kernel '" + kernel.name +
                               "' takes a pointer of " + Twine(argument.size) +
                               " bytes");
    kernel.arguments.push_back(std::move(argument));
  }
  return kernel;
}

/// Sections and names may overlap, which could make the work quadratic.
Error CodeObject::Contents::countBytes(size_t count) {
  if ((bytesRead += count) > 8 * file->getBufferSize())
    return createStringError("its sections or their names overlap");
  return Error::success();
}

static Error invalidMetadata() {
  return createStringError("its metadata is not valid MessagePack");
}

/// LLVM's document cannot compare maps or arrays, so it must not meet one as a
/// key. Nor does it take the kinds of value that metadata never holds.
Error CodeObject::Contents::checkMessagePack(StringRef blob) {
  struct Level {
    uint64_t left;
    bool isMap;
  };
  std::vector<Level> levels = {{1, false}};
  msgpack::Reader reader(blob);
  while (!levels.empty()) {
    if (levels.back().left == 0) {
      levels.pop_back();
      continue;
    }
    msgpack::Object object;
    if (!expectedToOptional(reader.read(object)).value_or(false))
      return invalidMetadata();
    if (++metadataValues > maxMetadataValues)
      return createStringError("its metadata has more than " +
                               Twine(maxMetadataValues) + " values");
    bool isKey = levels.back().isMap && levels.back().left % 2 == 0;
    --levels.back().left;
    if (object.Kind == msgpack::Type::Extension ||
        (isKey && object.Kind != msgpack::Type::String))
      return invalidMetadata();
    if (object.Kind == msgpack::Type::Map)
      levels.push_back({2 * uint64_t(object.Length), true});
    else if (object.Kind == msgpack::Type::Array)
      levels.push_back({object.Length, false});
  }
  return Error::success();
}

Error CodeObject::Contents::readMetadata(StringRef blob) {
  if (Error error = checkMessagePack(blob))
    return error;
  msgpack::Document document;
  if (!document.readFromBlob(blob, /*Multi=*/false))
    return invalidMetadata();
  Fields root(document.getRoot());
  // Such as amdgcn-amd-amdhsa--gfx942:sramecc+.
  StringRef target = root.string("amdhsa.target").split(':').first;
  if (!target.empty())
    chip = target.substr(target.find("gfx"));
  for (msgpack::DocNode node : root.list("amdhsa.kernels")) {
    Expected<KernelInfo> kernel = readKernel(Fields(node));
    if (!kernel)
      return kernel.takeError();
    auto symbol = symbols.find(Fields(node).string(".symbol"));
    if (symbol == symbols.end())
      return createStringError("kernel '" + kernel->name +
                               "' has no descriptor");
    kernel->descriptorAddress = symbol->second;
    kernels.push_back(std::move(*kernel));
  }
  return Error::success();
}

Error CodeObject::Contents::readNotes(const ElfFile &elf,
                                      const ElfFile::Elf_Shdr &section) {
  if (section.sh_offset % 4 != 0)
    return createStringError("its notes are not aligned");
  std::vector<StringRef> blobs;
  Error error = Error::success();
  for (ElfFile::Elf_Note note : elf.notes(section, error))
    if (note.getName() == "AMDGPU" && note.getType() == ELF::NT_AMDGPU_METADATA)
      blobs.push_back(note.getDescAsStringRef(4));
  if (error)
    return error;
  for (StringRef blob : blobs)
    if (Error failure = readMetadata(blob))
      return failure;
  return Error::success();
}

Error CodeObject::Contents::readSymbols(const ElfFile &elf,
                                        const ElfFile::Elf_Shdr &table) {
  auto names = elf.getStringTableForSymtab(table);
  if (!names)
    return names.takeError();
  auto entries = elf.symbols(&table);
  if (!entries)
    return entries.takeError();
  for (const ElfFile::Elf_Sym &symbol : *entries) {
    Expected<StringRef> name = symbol.getName(*names);
    if (!name)
      return name.takeError();
    if (Error error = countBytes(name->size()))
      return error;
    if (symbol.isDefined())
      symbols[*name] = symbol.st_value;
    if (table.sh_type == ELF::SHT_DYNSYM)
      symbolValues.push_back(symbol.st_value);
  }
  return Error::success();
}

Error CodeObject::Contents::readRelocations(const ElfFile &elf,
                                            const ElfFile::Elf_Shdr &table) {
  auto entries = elf.relas(table);
  if (!entries)
    return entries.takeError();
  for (const ElfFile::Elf_Rela &entry : *entries) {
    uint32_t type = entry.getType(false), symbol = entry.getSymbol(false);
    uint64_t target = entry.r_addend;
    if (type == ELF::R_AMDGPU_ABS64 && symbol < symbolValues.size())
      target += symbolValues[symbol];
    else if (type != ELF::R_AMDGPU_RELATIVE64)
      return createStringError("it has a relocation of type " + Twine(type));
    relocations.push_back({entry.r_offset, target});
  }
  return Error::success();
}

Error CodeObject::Contents::readSections(const ElfFile &elf) {
  auto headers = elf.sections();
  if (!headers)
    return headers.takeError();
  for (const ElfFile::Elf_Shdr &header : *headers) {
    if (header.sh_type == ELF::SHT_NOBITS || header.sh_type == ELF::SHT_NULL)
      continue;
    Expected<StringRef> name = elf.getSectionName(header);
    if (!name)
      return name.takeError();
    auto data = elf.getSectionContents(header);
    if (!data)
      return data.takeError();
    if (Error error = countBytes(name->size() + data->size()))
      return error;
    sections[*name] = toStringRef(*data);
    if (header.sh_type == ELF::SHT_DYNSYM || header.sh_type == ELF::SHT_SYMTAB)
      if (Error error = readSymbols(elf, header))
        return error;
  }
  // These refer to symbols.
  for (const ElfFile::Elf_Shdr &header : *headers) {
    if (header.sh_type == ELF::SHT_NOTE)
      if (Error error = readNotes(elf, header))
        return error;
    if (header.sh_type == ELF::SHT_RELA && (header.sh_flags & ELF::SHF_ALLOC))
      if (Error error = readRelocations(elf, header))
        return error;
  }
  return Error::success();
}

Error CodeObject::Contents::readSegments(const ElfFile &elf) {
  auto headers = elf.program_headers();
  if (!headers)
    return headers.takeError();
  for (const ElfFile::Elf_Phdr &header : *headers) {
    if (header.p_type != ELF::PT_LOAD)
      continue;
    auto data = elf.getSegmentContents(header);
    if (!data)
      return data.takeError();
    if (header.p_filesz > header.p_memsz ||
        header.p_vaddr + header.p_memsz < header.p_vaddr)
      return createStringError("a segment has an impossible size");
    segments.push_back({header.p_vaddr, header.p_memsz, toStringRef(*data),
                        (header.p_flags & ELF::PF_W) != 0});
  }
  return Error::success();
}

/// Hand-written assembly often leaves the target out of its metadata.
static StringRef chipInHeader(uint32_t flags) {
  switch (flags & ELF::EF_AMDGPU_MACH) {
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX942:
    return "gfx942";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX950:
    return "gfx950";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1100:
    return "gfx1100";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1101:
    return "gfx1101";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1150:
    return "gfx1150";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1151:
    return "gfx1151";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1200:
    return "gfx1200";
  case ELF::EF_AMDGPU_MACH_AMDGCN_GFX1201:
    return "gfx1201";
  default:
    return "";
  }
}

Error CodeObject::Contents::parse() {
  if (!file->getBuffer().starts_with(ELF::ElfMagic))
    return createStringError("not a code object: it is not an ELF file");
  auto damaged = [](Error cause) {
    return createStringError("the code object is truncated or damaged: " +
                             toString(std::move(cause)));
  };
  Expected<ElfFile> elf = ElfFile::create(file->getBuffer());
  if (!elf)
    return damaged(elf.takeError());
  const ElfFile::Elf_Ehdr &header = elf->getHeader();
  if (header.getFileClass() != ELF::ELFCLASS64 ||
      header.e_machine != ELF::EM_AMDGPU)
    return createStringError(
        "not a code object: it is an ELF file, but not for an AMD GPU");
  if (header.e_type != ELF::ET_DYN)
    return createStringError(
        "the code object is not linked; link it with `ld.lld -shared`");
  if (header.e_phoff % 8 != 0 || header.e_shoff % 8 != 0)
    return damaged(createStringError("its headers are not aligned"));
  chip = chipInHeader(header.e_flags);
  if (Error error = readSegments(*elf))
    return damaged(std::move(error));
  if (Error error = readSections(*elf))
    return damaged(std::move(error));
  if (chip.empty())
    return createStringError("the code object names no chip that rocq knows");
  return Error::success();
}

Expected<CodeObject> CodeObject::read(StringRef bytes) {
  if (bytes.size() > maxFileBytes)
    return createStringError("the code object has " + Twine(bytes.size()) +
                             " bytes; the limit is " + Twine(maxFileBytes));
  auto contents = std::make_shared<Contents>();
  contents->file = MemoryBuffer::getMemBufferCopy(bytes);
  if (Error error = contents->parse())
    return error;
  return CodeObject(std::move(contents));
}

StringRef CodeObject::bytes() const { return contents->file->getBuffer(); }

StringRef CodeObject::chip() const { return contents->chip; }

ArrayRef<KernelInfo> CodeObject::kernels() const { return contents->kernels; }

Expected<const KernelInfo &> CodeObject::kernel(StringRef name) const {
  std::vector<StringRef> names;
  for (const KernelInfo &kernel : kernels()) {
    if (kernel.name == name)
      return kernel;
    names.push_back(kernel.name);
  }
  return createStringError("the code object has no kernel '" + name +
                           "'; it has " +
                           (names.empty() ? "none" : join(names, ", ")));
}

std::optional<StringRef> CodeObject::section(StringRef name) const {
  auto entry = contents->sections.find(name);
  if (entry == contents->sections.end())
    return std::nullopt;
  return entry->second;
}

ArrayRef<CodeObject::Segment> CodeObject::segments() const {
  return contents->segments;
}

ArrayRef<CodeObject::Relocation> CodeObject::relocations() const {
  return contents->relocations;
}
