# Builds the sketch with Debian's gcc-avr, avr-libc and arduino-core-avr. The Arduino IDE does as well.

OUT ?= build
CORE ?= /usr/share/arduino/hardware/arduino/avr
SOURCES := $(addprefix $(CORE)/cores/arduino/,main.cpp HardwareSerial.cpp HardwareSerial0.cpp Print.cpp abi.cpp \
	wiring.c wiring_analog.c wiring_digital.c hooks.c)
FLAGS := -mmcu=atmega328p -DF_CPU=16000000L -Os -flto -w -Wl,--gc-sections -I$(CORE)/cores/arduino -I$(CORE)/variants/standard

$(OUT)/evcolor_light.elf: evcolor_light/evcolor_light.ino
	mkdir -p $(OUT)
	avr-g++ $(FLAGS) -std=gnu++11 -include Arduino.h -x c++ -c $< -o $(OUT)/sketch.o
	avr-gcc $(FLAGS) -std=gnu++11 -fno-exceptions $(OUT)/sketch.o $(SOURCES) -o $@

# make upload PORT=/dev/ttyACM0
.PHONY: upload
upload: $(OUT)/evcolor_light.elf
	avrdude -p atmega328p -c arduino -P "$(PORT)" -U flash:w:$<:e
