/* Preloaded into every program of a node with a real kernel package, which runs on the machine's kernel all the same.
 * uname() names the kernel that GRUB has chosen, and the real kmod's requests to load and unload go to the lab's fake
 * kernel.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <sys/wait.h>
#include <unistd.h>

long syscall(long number, ...)
{
	static long (*real)(long, ...);
	long arguments[6];
	va_list list;

	/* kmod then falls back to init_module(), with the module decompressed. */
	if (number == SYS_finit_module) {
		errno = ENOSYS;
		return -1;
	}
	va_start(list, number);
	for (int index = 0; index < 6; index++)
		arguments[index] = va_arg(list, long);
	va_end(list);
	if (!real)
		real = dlsym(RTLD_NEXT, "syscall");
	return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

int uname(struct utsname *names)
{
	int result = syscall(SYS_uname, names);
	int error = errno;
	int file;

	if (result != 0)
		return result;
	memset(names->release, 0, sizeof(names->release));
	file = open("/opt/lab/machine/kernel", O_RDONLY | O_CLOEXEC);
	if (file < 0 || read(file, names->release, sizeof(names->release) - 1) <= 0)
		strcpy(names->release, KERNEL);
	if (file >= 0)
		close(file);
	errno = error;
	return 0;
}

/* Runs Python code whose exit status is the error number. */
static long ask_kernel(const char *code, const char *argument, int input)
{
	char *const environment[] = { "PYTHONPATH=/opt/lab", "PATH=/usr/sbin:/usr/bin", NULL };
	int status;
	pid_t child = fork();

	if (child == 0) {
		dup2(input, STDIN_FILENO);
		execle("/usr/bin/python3", "/usr/bin/python3", "-P", "-c", code, argument, NULL, environment);
		_exit(ENOSYS);
	}
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return -1;
	errno = WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
	return errno ? -1 : 0;
}

long init_module(const void *image, unsigned long size, const char *options)
{
	int file = memfd_create("module", 0);

	if (file < 0 || write(file, image, size) != (ssize_t)size || lseek(file, 0, SEEK_SET) < 0)
		return -1;
	return ask_kernel("from guest.kmod import init_module; init_module()", options, file);
}

long delete_module(const char *name, unsigned int flags)
{
	return ask_kernel("from guest.kmod import delete_module; delete_module()", name, STDIN_FILENO);
}
