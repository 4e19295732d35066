/* NVRTC's interface over the host's C++ compiler. A "cubin" is a shared library,
   followed by the size of its largest stack frame. Its "PTX" is that in letters. */

#include <nvrtc.h>
#include <spawn.h>
#include <sys/wait.h>

#include "card.h"

#define STANDIN_TEXT(name, file) \
	asm(".pushsection .rodata\n" #name ": .incbin \"" file "\"\n.byte 0\n.popsection"); \
	extern "C" __attribute__((visibility("hidden"))) const char name[];
STANDIN_TEXT(contract_text, "contract.h")
STANDIN_TEXT(language_text, "language.h")

struct _nvrtcProgram { string name, source, log, image; };

namespace standin {

static string read_file(const string &path) {
	string text;
	if (FILE *f = fopen(path.c_str(), "rbe")) {
		char chunk[1 << 14];
		while (size_t n = fread(chunk, 1, sizeof chunk, f)) text.append(chunk, n);
		fclose(f);
	}
	return text;
}

static void write_file(const string &path, const string &text) {
	if (FILE *f = fopen(path.c_str(), "wbe")) fwrite(text.data(), 1, text.size(), f), fclose(f);
}

/* Runs g++ in a folder, with its messages in the file "log" there. */
static bool gxx(const string &folder, const vector<string> &arguments) {
	vector<const char *> argv{"g++", "-std=c++17", "-w"};
	for (const string &a : arguments) argv.push_back(a.c_str());
	argv.push_back(nullptr);
	posix_spawn_file_actions_t actions;
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
	posix_spawn_file_actions_addopen(&actions, 2, "log", O_WRONLY | O_CREAT | O_APPEND, 0600);
	pid_t child;
	int status = posix_spawnp(&child, "g++", &actions, nullptr, (char **)argv.data(), environ);
	posix_spawn_file_actions_destroy(&actions);
	if (status != 0) return write_file(folder + "/log", "the stand-in cannot run g++"), false;
	while (waitpid(child, &status, 0) < 0 && errno == EINTR) {}
	return status == 0;
}

static bool in_word(char c) { return isalnum(c) || c == '_'; }

static size_t find_word(const string &text, const string &word, size_t at) {
	while ((at = text.find(word, at)) != string::npos && (in_word(text[at - 1]) || in_word(text[at + word.size()]))) at++;
	return at;
}

/* Returns the place after the parenthesis that closes the one at open. */
static size_t after_parentheses(const string &text, size_t open) {
	for (int depth = 0; open < text.size(); open++)
		if ((depth += (text[open] == '(') - (text[open] == ')')) == 0) return open + 1;
	return text.size();
}

/* The declaration that holds a place, up to that place. */
static string declaration_before(const string &text, size_t at) {
	const size_t start = text.find_last_of(";{}", at);
	return " " + text.substr(start + 1, at - start - 1);
}

/* Describes each kernel to the driver, under its name with a prefix. */
static void describe_kernels(string &text) {
	string descriptions;
	for (size_t at = 0; (at = find_word(text, "__global__", at)) != string::npos;) {
		text.erase(at, strlen("__global__"));
		string bounds;
		if (const size_t b = find_word(text, "__launch_bounds__", at); b < text.find('(', at)) {
			const size_t open = text.find('(', b), end = after_parentheses(text, open);
			bounds = ", " + text.substr(open + 1, end - open - 2);
			text.erase(b, end - b);
		}
		size_t end = min(text.find('(', at), text.size()), start;
		while (end > at && !in_word(text[end - 1])) end--;
		for (start = end; start > at && in_word(text[start - 1]);) start--;
		const string name = text.substr(start, end - start);
		if (find_word(declaration_before(text, at), "template", 0) == string::npos)
			descriptions += "extern \"C\" const standin::Kernel standin_kernel_" + name + " = standin::describe<" + name + ">(" + name + bounds + ");\n";
	}
	text += descriptions;
}

/* A block runs on one host thread, so its shared memory is that thread's own. */
static void place_shared(string &text) {
	bool dynamic = false;
	for (size_t at = 0; (at = find_word(text, "__shared__", at)) != string::npos;) {
		const string before = declaration_before(text, at);
		const bool external = find_word(before, "extern", 0) != string::npos;
		if (external) text.insert(min(text.find(';', at), text.size()), " __asm__(\"standin_dynamic\")"), dynamic = true;
		text.replace(at, strlen("__shared__"), external || find_word(before, "static", 0) != string::npos ? "__thread" : "static __thread");
	}
	if (dynamic) text += "extern \"C\" { __attribute__((aligned(16))) __thread char standin_dynamic[standin::max_shared_bytes]; }\n";
}

/* asm("ld.acquire..." : "=r"(v) : "l"(p)) becomes ptx_ld((v), (p)), which does not compile if it is unknown.
   The instructions for tensor cores have their text as a first argument. */
static void replace_ptx(string &text) {
	for (size_t at = 0; (at = find_word(text, "asm", at)) != string::npos;) {
		const size_t open = text.find('(', at), end = after_parentheses(text, open);
		size_t i = text.find('"', open);
		if (i >= end) return;
		const size_t quote = i;
		string name, separator;
		for (i++; isalpha(text[i]); i++) name += text[i];
		string call = "standin::ptx_" + name + "(";
		if (name == "mma" || name == "ldmatrix" || name == "cp") call += text.substr(quote, text.find(':', quote) - quote), separator = ", ";
		for (bool quoted = true; i < end - 1; i++) {
			if (text[i] == '"') quoted = !quoted;
			if (text[i] != '(' || quoted) continue;
			const size_t after = after_parentheses(text, i);
			call += separator + text.substr(i, after - i), separator = ", ", i = after - 1;
		}
		text.replace(at, end - at, call + ")");
	}
}

static uint64_t largest_frame(const string &usage) {
	uint64_t largest = 0;
	for (size_t at = 0; (at = usage.find('\t', at)) != string::npos;) largest = max<uint64_t>(largest, atoll(&usage[++at]));
	return largest;
}

static bool build(_nvrtcProgram &p, const string &folder, vector<string> defines, bool fused) {
	write_file(folder + "/in.cu", string(contract_text) + language_text + "#line 1 \"" + p.name + "\"\n" + p.source + "\n");
	defines.insert(defines.end(), {"-E", "-nostdinc", "-x", "c++", "in.cu", "-o", "in.ii"});
	if (!gxx(folder, defines)) return false;
	string text = read_file(folder + "/in.ii");
	replace_ptx(text), describe_kernels(text), place_shared(text);
	write_file(folder + "/in.ii", text);
	/* A card faults on a misaligned access, and NVRTC may assume that nothing overflows. */
	if (!gxx(folder, {"in.ii", "-o", "out.so", "-pipe", "-shared", "-fPIC", "-nostartfiles", "-nodefaultlibs", "-lm", "-lc", "-lgcc",
			"-fno-strict-aliasing", "-fno-math-errno", "-fno-exceptions", "-fno-gnu-unique", "-fstack-usage", "-dumpdir", "./", "-Wl,-Bsymbolic",
			"-fsanitize=alignment,signed-integer-overflow,shift-exponent,integer-divide-by-zero,float-cast-overflow",
			"-fsanitize-undefined-trap-on-error", "-march=native", fused ? "-O2" : "-Og", fused ? "-ffp-contract=fast" : "-ffp-contract=off"}))
		return false;
	const uint64_t frame = largest_frame(read_file(folder + "/in.su"));
	p.image = read_file(folder + "/out.so").append((const char *)&frame, sizeof frame);
	return true;
}

}

nvrtcResult nvrtcVersion(int *major, int *minor) { return *major = 12, *minor = 0, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetNumSupportedArchs(int *count) { return *count = 2, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetSupportedArchs(int *archs) { return archs[0] = 70, archs[1] = 90, NVRTC_SUCCESS; }

nvrtcResult nvrtcCreateProgram(nvrtcProgram *p, const char *source, const char *name, int, const char *const *, const char *const *) {
	return *p = new _nvrtcProgram{name, source}, NVRTC_SUCCESS;
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram *p) { return delete *p, *p = nullptr, NVRTC_SUCCESS; }

nvrtcResult nvrtcCompileProgram(nvrtcProgram p, int count, const char *const *options) {
	vector<string> defines{"-D__CUDACC_RTC__", "-D__CUDA_ARCH__=900"};
	bool fused = true;
	for (const string &option : vector<string>(options, options + count)) {
		if (option == "--fmad=false") fused = false;
		if (option == "--define-macro=__HIP__") defines.push_back("-U__CUDA_ARCH__");
		if (option.rfind("--define-macro=", 0) == 0) defines.push_back("-D" + option.substr(strlen("--define-macro=")));
	}
	string folder = string(getenv("TMPDIR") ?: "/tmp") + "/granary-stand-in-XXXXXX";
	if (!mkdtemp(folder.data())) return p->log = "cannot make " + folder, NVRTC_ERROR_INTERNAL_ERROR;
	const bool built = build(*p, folder, defines, fused);
	p->log = read_file(folder + "/log");
	for (const char *file : {"/in.cu", "/in.ii", "/in.su", "/out.so", "/log", ""}) remove((folder + file).c_str());
	return built ? NVRTC_SUCCESS : NVRTC_ERROR_COMPILATION;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram p, size_t *size) { return *size = p->log.size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram p, char *log) { return memcpy(log, p->log.c_str(), p->log.size() + 1), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBINSize(nvrtcProgram p, size_t *size) { return *size = p->image.size(), NVRTC_SUCCESS; }
nvrtcResult nvrtcGetCUBIN(nvrtcProgram p, char *image) { return memcpy(image, p->image.data(), p->image.size()), NVRTC_SUCCESS; }

static string ptx_of(nvrtcProgram p) {
	string text = ptx_head;
	for (unsigned char byte : p->image) text += {char('a' + byte / 16), char('a' + byte % 16)};
	return text;
}
nvrtcResult nvrtcGetPTXSize(nvrtcProgram p, size_t *size) { return *size = ptx_of(p).size() + 1, NVRTC_SUCCESS; }
nvrtcResult nvrtcGetPTX(nvrtcProgram p, char *text) { return strcpy(text, ptx_of(p).c_str()), NVRTC_SUCCESS; }
