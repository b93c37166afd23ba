/* Runs a sketch in simavr at the pace of the wall clock, with its serial port on a pty.
 * Prints the pty's name, then "MICROSECONDS PIN LEVEL" for each edge. Usage: simavr_board SKETCH.elf BOOT_MS */
#include <fcntl.h>
#include <pty.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_elf.h>

static avr_t *avr;
static int port;

static void on_byte(avr_irq_t *irq, uint32_t value, void *unused) {
  unsigned char byte = value;
  if (write(port, &byte, 1) < 0) perror("write");
}

static void on_edge(avr_irq_t *irq, uint32_t value, void *name) {
  printf("%.2f %c %u\n", avr->cycle / 16.0, *(char *)name, value & 1);
}

static double seconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec + now.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
  static elf_firmware_t firmware;
  static const struct { char port, bit, *name; } pins[] = {{'B', 1, "r"}, {'B', 2, "g"}, {'B', 3, "b"}, {'D', 2, "s"}};
  struct termios raw = {0};
  int other_end;
  uint32_t quiet = 0;
  unsigned char byte;

  cfmakeraw(&raw);
  if (openpty(&port, &other_end, NULL, &raw, NULL) || fcntl(port, F_SETFL, O_NONBLOCK)) return 1;
  printf("%s\n", ttyname(other_end));
  fflush(stdout);
  if (argc != 3 || elf_read_firmware(argv[1], &firmware)) return 1;
  firmware.frequency = 16000000;
  avr = avr_make_mcu_by_name("atmega328p");
  avr_init(avr);
  avr_load_firmware(avr, &firmware);
  avr_ioctl(avr, AVR_IOCTL_UART_SET_FLAGS('0'), &quiet);
  avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), on_byte, NULL);
  for (int i = 0; i < 4; i++)
    avr_irq_register_notify(avr_io_getirq(avr, AVR_IOCTL_IOPORT_GETIRQ(pins[i].port), pins[i].bit), on_edge, pins[i].name);

  /* A real board resets when its port is opened, and its bootloader swallows what comes meanwhile. */
  while (read(port, &byte, 1) < 1) usleep(1000);
  for (double end = seconds() + atoi(argv[2]) / 1e3; seconds() < end;)
    if (read(port, &byte, 1) < 1) usleep(1000);

  double start = seconds();
  for (long slice = 1;; slice++) { /* Each is 250 microseconds, a little more than a byte takes. */
    if (read(port, &byte, 1) == 1) avr_raise_irq(avr_io_getirq(avr, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_INPUT), byte);
    while (avr->cycle < slice * 4000)
      if (avr_run(avr) == cpu_Crashed) return 1;
    if (slice % 40 == 0) {
      printf("%.2f t 0\n", avr->cycle / 16.0);
      fflush(stdout);
      while (seconds() - start < slice / 4e3) usleep(1000);
    }
  }
}
