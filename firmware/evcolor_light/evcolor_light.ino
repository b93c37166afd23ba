// Steps an RGB light through a pattern on its own clock. For an ATmega328P: Uno, Nano or Pro Mini.
// Flashing light can cause seizures: this sketch is dark unless a host keeps asking for light.
// docs/flicker.md has the wiring and the protocol.

#include <avr/wdt.h>

const uint8_t COLOUR_PINS[] = {9, 10, 11};  // Red, green, blue. High is on.
const uint8_t SYNC_PIN = 2;                 // High during the pattern's first step.
const uint8_t MAX_STEPS = 32;
const uint32_t SHORTEST_STEP_US = 2000;
const uint32_t LONGEST_STEP_US = 10000000;
const uint32_t HOST_TIMEOUT_MS = 600;  // The host pings every 100 ms.

struct Step {
  uint8_t levels[3];
  uint32_t microseconds;
};

Step steps[MAX_STEPS];
uint8_t stepCount;
uint8_t currentStep;
bool playing;
uint32_t stepBeganUs;
uint32_t lastHeardMs;
char line[40];
uint8_t lineLength;

void show(const uint8_t levels[3], bool sync) {
  digitalWrite(SYNC_PIN, sync);
  for (uint8_t i = 0; i < 3; i++) analogWrite(COLOUR_PINS[i], levels[i]);
}

void goDark() {
  const uint8_t dark[3] = {0, 0, 0};
  playing = false;
  show(dark, false);
}

// `text` is "INDEX RED GREEN BLUE MICROSECONDS". Steps come in order, and the last one ends the pattern.
bool storeStep(char *text) {
  uint32_t numbers[5];
  for (uint8_t i = 0; i < 5; i++) {
    char *start = text;
    numbers[i] = strtoul(start, &text, 10);
    if (text == start) return false;              // Not a number.
    if (i < 4 && numbers[i] > 255) return false;  // All but the duration are bytes.
  }
  uint32_t index = numbers[0];
  uint32_t microseconds = numbers[4];
  if (*text || index > stepCount || index >= MAX_STEPS) return false;
  if (microseconds < SHORTEST_STEP_US || microseconds > LONGEST_STEP_US) return false;
  steps[index] = {{uint8_t(numbers[1]), uint8_t(numbers[2]), uint8_t(numbers[3])}, microseconds};
  stepCount = index + 1;
  return true;
}

// Returns the reply to one line from the host.
const char *obey(char *command) {
  lastHeardMs = millis();
  if (!strcmp(command, "ping")) return playing ? "ok" : "dark";
  goDark();  // Any other line, garbled or not, darkens the light.
  if (!strcmp(command, "hello")) return "evcolor-light 1";
  if (!strcmp(command, "stop")) return "ok";
  if (!strncmp(command, "step ", 5)) return storeStep(command + 5) ? "ok" : "error";
  if (strcmp(command, "start") || !stepCount) return "error";
  playing = true;
  currentStep = 0;
  stepBeganUs = micros();
  show(steps[0].levels, true);
  return "ok";
}

void setup() {
  MCUSR = 0;  // Clears the flag of a watchdog reset.
  wdt_enable(WDTO_250MS);  // If this sketch hangs, the reset releases the pins.
  for (uint8_t pin : COLOUR_PINS) pinMode(pin, OUTPUT);
  pinMode(SYNC_PIN, OUTPUT);
  goDark();
  // Fast PWM at 62.5 kHz on timers 1 and 2. An event camera would see every pulse of the usual 490 Hz.
  TCCR1A = _BV(WGM10);
  TCCR1B = _BV(WGM12) | _BV(CS10);
  TCCR2A = _BV(WGM21) | _BV(WGM20);
  TCCR2B = _BV(CS20);
  Serial.begin(115200);
}

void loop() {
  wdt_reset();
  if (playing && millis() - lastHeardMs > HOST_TIMEOUT_MS) goDark();
  if (playing && micros() - stepBeganUs >= steps[currentStep].microseconds) {
    stepBeganUs += steps[currentStep].microseconds;  // Not the time now, so that no error builds up.
    currentStep = (currentStep + 1) % stepCount;
    show(steps[currentStep].levels, currentStep == 0);
  }
  int next = Serial.read();  // One byte a pass, so that a long line cannot delay a step.
  if (next == '\n') {
    line[lineLength] = 0;
    lineLength = 0;
    Serial.println(obey(line));
  } else if (next > 0 && next != '\r' && lineLength < sizeof line - 1) {
    line[lineLength++] = next;
  }
}
